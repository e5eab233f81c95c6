"""Pixels arrive as they were, or are refused: in footage, and in every importer."""

import io

import av
import h5py
import numpy as np
import pytest
from PIL import Image

import clear_nb
from clear_nb import UserError
from clear_nb.data.sensors import load_sensors
from clear_nb.worlds.footage import footage_hash, read_footage

RAMP = np.tile(np.linspace(0, 1, 16), (16, 1))
GREYS = (255 * RAMP).round()
DEEP = {
    "little.png": Image.fromarray((65535 * RAMP).astype("u2")),
    "big.tif": Image.frombytes("I;16B", (16, 16), (65535 * RAMP).astype(">u2").tobytes()),
    "float.tif": Image.fromarray(RAMP.astype("f4")),
}


def imported(folder, frames, **options):
    np.savez(folder / "a.npz", frames=frames, actions=np.ones((len(frames) - 1, 2)))
    stored = clear_nb.import_dataset(folder / "a.npz", folder / "out", **options)[0].frames
    sensors = load_sensors(folder / "out", *stored.shape[1:3], has_proprio=False)
    assert np.array_equal(
        [sensors.frame(live) for live in frames], stored
    )  # as a policy reads them
    return stored


@pytest.mark.parametrize("name", DEEP)
def test_deep_stills_keep_their_shades(name, tmp_path):
    DEEP[name].save(tmp_path / name)
    assert np.array_equal(read_footage(tmp_path, 16, 1)[0][0, ..., 1], GREYS)


@pytest.mark.parametrize("values", [(255 * RAMP).astype("f4"), (1e6 * RAMP).astype("i4")])
def test_stills_with_no_known_white_are_refused(values, tmp_path):
    Image.fromarray(values).save(tmp_path / "a.tif")
    with pytest.raises(UserError, match="a.tif .*which is white"):
        read_footage(tmp_path, 16, 1)


def test_a_huge_photograph_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    Image.new("L", (16, 16)).save(tmp_path / "a.jpg")
    with pytest.raises(UserError, match="a.jpg is too large"):
        read_footage(tmp_path, 16, 1)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("flip", [None, "hflip", "vflip"])
def test_a_video_is_shown_as_a_player_shows_it(degrees, flip, tmp_path):
    """PyAV's setter turns the picture anticlockwise, and then flips it."""
    picture = np.kron([[20, 90], [160, 230]], np.ones((16, 16))).astype("u1")
    with av.open(tmp_path / "a.mov", "w") as out:
        stream = out.add_stream("libx264", 30, width=32, height=32)
        stream.set_display_rotation(degrees, **{flip: True} if flip else {})
        out.mux(stream.encode(av.VideoFrame.from_ndarray(np.dstack([picture] * 3))))
        out.mux(stream.encode())
    wanted = np.rot90(picture, degrees // 90)
    wanted = np.flip(wanted, {"hflip": 1, "vflip": 0}[flip]) if flip else wanted
    found = read_footage(tmp_path / "a.mov", 32, 1)[0][0, ..., 0]
    np.testing.assert_allclose(found[8::16, 8::16], wanted[8::16, 8::16], atol=8)


def film(folder, colour, count=3):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        Image.new("RGB", (16, 16), colour).save(folder / f"{number}.bmp")
    return folder


def test_frames_beside_a_subfolder_are_the_clip(tmp_path):
    film(film(tmp_path, "red", 5) / "thumbnails", "white", 1)
    with pytest.warns(UserWarning, match="not its subfolders"):
        assert [len(clip) for clip in read_footage(tmp_path, 16, 4)] == [5]
    film(tmp_path / "long", "blue", 9)
    with pytest.warns(UserWarning, match="not its loose pictures"):
        assert [len(clip) for clip in read_footage(tmp_path, 16, 4)] == [9, 1]


def test_footage_is_known_by_its_content_and_its_order(tmp_path):
    day, night = film(tmp_path / "both/a", "white"), film(tmp_path / "both/b", "black")
    assert (
        footage_hash(day) == footage_hash(film(tmp_path / "copy", "white")) != footage_hash(night)
    )
    before = footage_hash(day.parent)
    day.rename(day.with_name("c"))
    assert footage_hash(day.parent) != before


@pytest.mark.parametrize(
    "stored", [(65535 * RAMP).astype(">u2"), RAMP.astype(">f4"), RAMP.astype("f2")]
)
def test_deep_arrays_keep_their_shades(stored, tmp_path):
    assert np.array_equal(
        imported(tmp_path, np.stack([stored] * 3, dtype=stored.dtype))[1, ..., 0], GREYS
    )


def test_twelve_bits_in_sixteen_need_their_range(tmp_path):
    frames = np.stack([(4095 * RAMP).astype("u2")] * 3)
    with pytest.raises(UserError, match="reach only 4095.*--pixel-range"):
        imported(tmp_path, frames)
    assert np.array_equal(imported(tmp_path, frames, pixel_range=(0, 4095))[1, ..., 0], GREYS)


def test_four_planes_that_are_no_known_stack_are_refused(tmp_path):
    with pytest.raises(UserError, match="four planes"):
        imported(tmp_path, np.random.default_rng(0).integers(256, size=(4, 4, 16, 16), dtype="u1"))


@pytest.mark.parametrize("depth", [3, 4])
@pytest.mark.parametrize("axis", [1, 3])
@pytest.mark.parametrize("order", [1, -1])
def test_a_stack_of_grey_frames_gives_its_newest(depth, axis, order, tmp_path):
    shades = 20 * np.maximum(np.arange(9)[:, None] + np.arange(1 - depth, 1), 0)[:, ::order]
    stacks = np.moveaxis(shades[..., None, None] * np.ones((16, 16)), 1, axis).astype("u1")
    assert imported(tmp_path, stacks)[:, 0, 0].tolist() == [[20 * time] * 3 for time in range(9)]


def test_a_fourth_channel_that_holds_something_is_not_dropped_in_silence(tmp_path):
    frames = np.random.default_rng(0).integers(256, size=(4, 16, 16, 4), dtype="u1")
    with pytest.warns(UserWarning, match="fourth channel"):
        assert np.array_equal(imported(tmp_path, frames), frames[..., :3])


@pytest.mark.parametrize("layout", ["padded", "ragged", "strings"])
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_encoded_rows_in_hdf5_are_decoded(layout, kind, tmp_path):
    rows = []
    for time in range(4):
        Image.new("RGB", (16, 16), (60 * time, 0, 200)).save(file := io.BytesIO(), kind)
        rows.append(file.getvalue())
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file["action"] = np.ones((3, 2))
        if layout == "ragged":
            ragged = file.create_dataset("top", (4,), h5py.vlen_dtype("u1"))
            for time, row in enumerate(rows):
                ragged[time] = np.frombuffer(row, "u1")
        else:
            strings = np.array(rows, "S1000")
            file["top"] = strings if layout == "strings" else strings.view("u1").reshape(4, 1000)
    frames = clear_nb.import_dataset(tmp_path / "a.hdf5", tmp_path / "out")[0].frames
    np.testing.assert_allclose(frames[:, 8, 8], [[60 * time, 0, 200] for time in range(4)], atol=4)
