"""Every key of a study takes effect or is refused, and a dry run checks what a run would."""

import pytest
from PIL import Image

import clear_nb
from clear_nb import UserError
from clear_nb._base.files import write_manifest
from clear_nb.presets import PRESETS
from clear_nb.studies._keeping import save_kept
from clear_nb.studies.file import read_study
from clear_nb.studies.study import plan_study

VARIANT = '[variants.a]\nmethod = "clear"\nmodel.mask_bias = 0\n'


@pytest.fixture
def study(tmp_path):
    for name in ("white", "black"):
        (tmp_path / name).mkdir()
        Image.new("RGB", (16, 16), name).save(tmp_path / name / "0.bmp")
    (tmp_path / "empty.mp4").touch()

    def write(text):
        (tmp_path / "study.toml").write_text('task = "cheetah-run"\npreset = "tiny"\n' + text)
        return tmp_path / "study.toml"

    return write


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("episodes = 1000000000", "over the limit"),
        ("settings.training.window = 100", "an episode has 21 frames"),
        ("settings.training.batch = 1000000000000", "would need at least"),
        ("size = 512\nclips = 1000", "1000 clips of 512"),
        ('videos = "white"\nclips = 10', "asks for 10 clips"),
        ('videos = "empty.mp4"', "cannot decode"),
        ('videos = "white"\nunseen = true', "trained on every clip"),
        (VARIANT + "seeds = [0, 1]", r"'seeds' stands under \[variants.a\]"),
        (VARIANT + "model.mask_bais = 1", "variant 'a' has no setting"),
        (VARIANT + "settings.model.mask_bias = 1", "given twice"),
        ('settings = {"policy.alpha" = 1, policy = {alpha = 2}}', "given twice"),
        ('[[grid]]\nmethod = "state"\nsettings.training.batch = 2', "state trains no model"),
        ("Version = 2", "format version 2"),
    ],
)
def test_a_dry_run_refuses(text, message, study, tmp_path):
    with pytest.raises(UserError, match=message):
        clear_nb.run_study(study(f'method = "clear"\n{text}'), tmp_path / "out", dry_run=True)
    assert not (tmp_path / "out").exists()


def test_a_dry_run_checks_the_folder_the_device_and_slurms_options(study, tmp_path):
    file = study('method = "clear"')
    for options, message in [
        ({"out": tmp_path / "white"}, "not a study"),
        ({"out": tmp_path / "out", "device": "cuda:99"}, "Cannot use the device"),
        ({"out": tmp_path / "out", "slurm": {"array": "1"}}, "sets the Slurm option"),
    ]:
        with pytest.raises(UserError, match=message):
            clear_nb.run_study(file, dry_run=True, **options)


def test_a_file_of_variants_adds_no_grid(study, tmp_path):
    (tmp_path / "common.toml").write_text(VARIANT)
    file = study('include = "common.toml"\nmethod = "a"\n[[grid]]\ndistraction = "clean"')
    assert [cell.data.distraction for cell in read_study(file).cells] == ["clean"]


def test_two_names_for_one_run_are_pointed_out(study):
    with pytest.warns(UserWarning, match="'b' is the same run as 'clear'"):
        read_study(study('methods = ["clear", "b"]\nvariants.b.method = "clear"'))


def test_footages_of_one_size_differ(study):
    both = 'method = "clear"\n[[grid]]\nvideos = "white"\n[[grid]]\nvideos = "black"'
    white, black = read_study(study(both)).cells
    assert white.key != black.key


def test_a_folder_keeps_our_defaults_and_follows_the_users(study, tmp_path, monkeypatch):
    def planned(text):
        (file := tmp_path / "own.toml").write_text(
            f'task = "cheetah-run"\nmethod = "clear"\n{text}'
        )
        plan = plan_study(file, out, out / "results.csv", None, dry_run=False)
        write_manifest(out, "study", 1, plan.request)
        save_kept(out, plan.kept)
        return {
            (c.settings.training.updates, c.data.resolved["episodes"]) for c in plan.study.cells
        }

    (out := tmp_path / "out").mkdir()
    clear_nb.register_preset("changing", "tiny", settings={"training.updates": 3})
    assert planned('preset = "tiny"') == {(6, 4)} and planned('preset = "changing"') == {(3, 4)}
    monkeypatch.setitem(PRESETS["tiny"].settings, "training.updates", 9)
    monkeypatch.setitem(PRESETS["tiny"].data, "episodes", 5)
    clear_nb.register_preset("changing", "tiny", settings={"training.updates": 2})
    assert planned('preset = "tiny"\nseeds = [0, 1]') == {(6, 4)}
    assert planned('preset = "changing"') == {(2, 5)}
