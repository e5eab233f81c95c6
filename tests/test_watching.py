"""Curves, trackers and returns while a run trains."""

import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.testing import assert_close

import clear_nb

pytestmark = pytest.mark.usefixtures("quick_figures")


@pytest.mark.parametrize(("method", "stage"), [("rssm", "policy"), ("bc", "representation")])
def test_watching_shows_every_row_at_once_and_changes_nothing(data, method, stage, tmp_path):
    seen = []

    def tracker(stage, row):
        written = pd.read_csv(tmp_path / f"watched/{stage}.csv")
        assert written["update"].iloc[-1] == row["update"]
        seen.append((stage, row))

    watching = {"callback": tracker, "tensorboard": True, "score_every": 6}
    run = clear_nb.train(data, method, preset="tiny", out=tmp_path / "watched", **watching)
    plain = clear_nb.train(data, method, preset="tiny", out=tmp_path / "plain")
    assert_close(*(one.finished_stage(stage)["weights"] for one in (run, plain)), rtol=0, atol=0)

    curves = run.curves(stage)
    assert pd.DataFrame([row for name, row in seen if name == stage]).equals(curves)
    scored = curves.dropna(subset="return")
    assert scored["update"].tolist() == [6]
    [event] = (
        EventAccumulator(str(run.path / "tensorboard" / stage)).Reload().Scalars(f"{stage}/return")
    )
    assert (event.step, event.value) == (6, pytest.approx(scored["return"].item()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score_every": 5}, "needs an --env"),
        ({"score_every": 0}, "at least 1"),
        ({"score_every": 5, "policy": False}, "trains none"),
        ({"score_every": 5, "env": "Pendulum-v1"}, "takes 1 action"),
        ({"env": "Pendulum-v1"}, "is for --score-every"),
    ],
)
def test_what_cannot_be_scored_is_refused_before_training(episodes, tmp_path, options, message):
    data = clear_nb.write_dataset(episodes(6, 6), tmp_path / "data")
    with pytest.raises(clear_nb.UserError, match=message):
        clear_nb.train(data, preset="tiny", out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_tensorboard_has_the_rows_from_before_it_was_asked_for(data, tmp_path):
    def steps(run):
        events = EventAccumulator(str(run.path / "tensorboard/representation")).Reload()
        return [event.step for event in events.Scalars("representation/cloning")]

    options = {"preset": "tiny", "tensorboard": True}
    clear_nb.train(data, "bc", out=tmp_path / "first", preset="tiny")
    first = clear_nb.train(data, "bc", out=tmp_path / "first", **options)
    longer = {"start_from": first, "settings": {"training.updates": 9}}
    second = clear_nb.train(data, "bc", out=tmp_path / "second", **options, **longer)
    assert (steps(first), steps(second)) == ([*range(1, 7)], [*range(1, 10)])
