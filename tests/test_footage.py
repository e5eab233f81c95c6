"""Real video files and folders of frames, made here."""

import av
import numpy as np
import pytest
from PIL import Image

import clear_nb
from clear_nb import UserError
from clear_nb.runs.scoring import unseen_world
from clear_nb.worlds.clips import load_clips
from clear_nb.worlds.distractions import make_world


def write_video(path, shades, codec="mpeg4"):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, width=96, height=64)
        for shade in shades:
            frame = av.VideoFrame.from_ndarray(np.full((64, 96, 3), shade, np.uint8), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def shades(clip):
    return pytest.approx(clip.mean((1, 2, 3)).tolist(), abs=4)


def test_a_mixed_folder_is_read_in_natural_order(tmp_path):
    write_video(tmp_path / "clip 10: é.MP4", [200, 220])
    pictures = [Image.new("P", (30, 50), (shade,) * 3) for shade in (40, 80, 120)]
    pictures[0].save(tmp_path / "clip 2.gif", save_all=True, append_images=pictures[1:])
    (frames := tmp_path / "clip 3").mkdir()
    for number in (10, 2):
        Image.new("RGBA", (20, 20), (number * 10,) * 3 + (255,)).save(frames / f"{number}.png")
    for stray in (tmp_path / "._clip 1.mp4", tmp_path / "README.md", frames / "Thumbs.db"):
        stray.write_text("stray")
    expected = [[40, 80, 120], [20, 100], [200, 220]]
    assert [shades(clip) for clip in load_clips(16, videos=tmp_path)] == expected


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.webm", "libsvtav1")])
def test_modern_codecs(tmp_path, name, codec):
    write_video(tmp_path / name, [50, 100, 150], codec)
    assert [shades(clip) for clip in load_clips(16, videos=tmp_path)] == [[50, 100, 150]]


@pytest.mark.parametrize("within", ["", "JPEGImages", "JPEGImages/480p"])
def test_davis_is_found_from_any_level(tmp_path, within):
    for kind, suffix, shade in [("Annotations", "png", 0), ("JPEGImages", "jpg", 100)]:
        for offset, name in enumerate(["bear", "boat"]):
            (folder := tmp_path / kind / "480p" / name).mkdir(parents=True)
            Image.new("L", (20, 20), shade + 50 * offset).save(folder / f"00000.{suffix}")
    assert [shades(clip) for clip in load_clips(16, videos=tmp_path / within)] == [[100], [150]]


def test_sixteen_bit_frames_keep_their_shade(tmp_path):
    Image.fromarray(np.full((20, 20), 100 * 257, np.uint16)).save(tmp_path / "0.png")
    assert [shades(clip) for clip in load_clips(16, videos=tmp_path)] == [[100]]


def test_unseen_footage_leaves_out_what_was_trained_on(tmp_path):
    for shade in (40, 80):
        write_video(tmp_path / f"{shade}.mp4", [shade])
    home = make_world("cheetah-run", "single-video", 16, tmp_path)
    assert [shades(clip) for clip in unseen_world(home, tmp_path).clips] == [[80]]
    with pytest.raises(UserError, match="every clip"):
        unseen_world(home, tmp_path / "40.mp4")


def test_a_long_video_is_cut(tmp_path):
    write_video(tmp_path / "long.mkv", [0] * 320)
    assert load_clips(16, videos=tmp_path / "long.mkv")[0].shape == (300, 16, 16, 3)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (None, "does not exist"),
        ([], "holds no videos"),
        (["notes.txt"], "holds no videos"),
        (["broken.mp4"], "cannot decode .*broken.mp4"),
        (["0.jpg"], "cannot decode .*0.jpg"),
    ],
)
def test_bad_footage_is_an_error_and_writes_nothing(tmp_path, files, message):
    if files is not None:
        (tmp_path / "videos").mkdir()
    for name in files or []:
        (tmp_path / "videos" / name).write_text("not a picture")
    with pytest.raises(UserError, match=message):
        clear_nb.make_dataset("cheetah-run", out=tmp_path / "data", videos=tmp_path / "videos")
    assert not (tmp_path / "data").exists()


def test_footage_is_drawn_and_kept_with_the_data(tmp_path):
    write_video(video := tmp_path / "grey.mp4", [90, 90, 90])
    options = {"out": tmp_path / "data", "preset": "tiny", "videos": video, "jobs": 1}
    data = clear_nb.make_dataset("cheetah-run", "single-video", **options)
    assert np.abs(data[0].frames[data[0].distractor_mask] - 90.0).max() <= 4

    write_video(video, [10, 10, 10])
    with pytest.raises(UserError, match="clips is"):
        clear_nb.make_dataset("cheetah-run", "single-video", **options)
    video.unlink()
    run = clear_nb.train(data, "rssm", preset="tiny", out=tmp_path / "run")
    assert "return_mean" in clear_nb.evaluate(run)
