"""CLEAR really separates a cheetah from a video, and the same checks notice a broken part."""

import pytest

import clear_nb

SMALL = {"model.embedding_size": 64, "model.deterministic_size": 64, "model.stochastic_size": 16}
SMALL |= {"training.updates": 500, "training.batch": 16, "training.window": 5}
SMALL |= {"model.pixel_variance": 0.01}


@pytest.fixture(scope="module")
def cheetahs(tmp_path_factory):
    out = tmp_path_factory.mktemp("cheetahs") / "data"
    options = {"episodes": 20, "size": 32, "quality": "expert", "jobs": 1}
    return clear_nb.make_dataset("cheetah-run", out=out, preset="quick", **options)


@pytest.mark.parametrize(
    ("broken", "noticed"),
    [
        ({}, None),
        ({"model.mask_bias": 0}, "the mask drops the video"),
        ({"model.state_kl_weight": 0}, "the prior predicts the state"),
        ({"model.exogenous_kl_weight": 0}, "the exogenous latent stays near its prior"),
    ],
)
def test_clear_separates_unless_a_part_is_broken(cheetahs, tmp_path, broken, noticed):
    options = {"preset": "quick", "settings": SMALL | broken, "policy": False}
    run = clear_nb.train(cheetahs, "clear", out=tmp_path, **options)
    scores = clear_nb.evaluate(run)
    last = run.curves("representation").iloc[-1]
    checks = {
        "the mask keeps the cheetah": scores["mask_on_agent"] > 0.55,
        "the mask drops the video": scores["mask_on_background"] < 0.15,
        "the state holds the pose": scores["state_r2"] > 0.6,  # untrained, it is about 0.3
        "the state holds little of the video": scores["distractor_r2"] < 0.65,
        "the prior predicts the state": last["state_kl"] < 30,
        "the exogenous latent stays near its prior": last["exogenous_kl"] < 220,
    }
    failed = [name for name, holds in checks.items() if not holds]
    assert noticed in failed if broken else not failed, (failed, scores, last)
