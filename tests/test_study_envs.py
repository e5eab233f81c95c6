"""A study's rows follow the code of the environment that they were measured in."""

import gymnasium

import clear_nb

ENV = """
import gymnasium
import numpy as np


class Still(gymnasium.Env):
    action_space = gymnasium.spaces.Box(-1, 1, (1,))
    observation_space = gymnasium.spaces.Box(0, 255, (16, 16, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.left = 5
        return self.step(None)[0], {}

    def step(self, action):
        self.left -= 1
        frame = self.rng.integers(256, size=(16, 16, 3), dtype="u1")
        return frame, REWARD, False, not self.left, {}
"""
STUDY = 'data = "data"\nmethod = "bc"\npreset = "tiny"\n'


def test_an_edited_environment_is_measured_again_without_training_again(tmp_path):
    (code := tmp_path / "still.py").write_text(ENV.replace("REWARD", "1.0"))
    clear_nb.collect(f"{code}:Still", tmp_path / "data", episodes=3)
    (study := tmp_path / "study.toml").write_text(STUDY + 'env = "still.py:Still"')
    results = tmp_path / "out/results.csv"
    clear_nb.run_study(study, tmp_path / "out", jobs=1, device="cpu")

    code.write_text(ENV.replace("REWARD", "100.0"))
    assert clear_nb.load_results(results, study)["status"].tolist() == ["stale"]
    clear_nb.run_study(study, tmp_path / "out", jobs=1, device="cpu")
    rows = clear_nb.load_results(results, study)
    assert rows[["status", "return_mean"]].to_numpy().tolist() == [["current", 400]]
    assert sorted(clear_nb.load_results(results).groupby("variant")["return_mean"].mean()) == [
        4,
        400,
    ]
    assert len(list(tmp_path.glob("out/runs/[!.]*"))) == 1


def test_an_environment_from_a_notebook_reaches_the_workers(tmp_path, monkeypatch):
    cell = {"__name__": "__main__"}
    exec(ENV.replace("REWARD", "2.0"), cell)
    spec = gymnasium.envs.registration.EnvSpec("Still-v0", cell["Still"])
    monkeypatch.setitem(gymnasium.registry, "Still-v0", spec)
    clear_nb.collect("Still-v0", tmp_path / "data", episodes=3)
    (study := tmp_path / "study.toml").write_text(STUDY + 'env = "Still-v0"')
    clear_nb.run_study(study, tmp_path / "out", jobs=1, device="cpu")
    assert clear_nb.load_results(tmp_path / "out/results.csv", study)["return_mean"].item() == 8
