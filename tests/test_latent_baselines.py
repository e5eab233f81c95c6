"""What tells each latent-dynamics baseline from a look-alike."""

import math

import pytest
import torch
from torch.distributions import Normal
from torch.testing import assert_close

from clear_nb.data.windows import Batch, Spec
from clear_nb.methods.denoised_mdp import DenoisedMdp
from clear_nb.methods.infopower import InfoPower, _information
from clear_nb.methods.iso_dream import IsoDream
from clear_nb.methods.repo import Repo
from clear_nb.methods.rewards import routes
from clear_nb.methods.slac import Slac
from clear_nb.methods.tia import Tia
from clear_nb.methods.two_latents import bounded_colours
from clear_nb.nets.images import to_pixels
from clear_nb.nets.layers import Gaussian, kl_divergence
from clear_nb.runs.settings import resolve_settings
from clear_nb.training.update import Schedule, Update

SPEC = Spec(10, 13, [-1.0], [1.0])
SIZES = {"embedding_size": 16, "stochastic_size": 4, "deterministic_size": 16}
STATE = {"encoder", "rssm"}


def build(method, **settings):
    """In evaluation mode, so that nothing is sampled."""
    torch.manual_seed(0)
    return method(SPEC, method.Config(**SIZES | settings)).eval()


@pytest.fixture
def batch():
    torch.manual_seed(1)
    frames = torch.randint(256, (3, 5, 10, 13, 3), dtype=torch.uint8)
    return Batch(frames, 2 * torch.rand(3, 4, 1) - 1, 2 * torch.rand(3, 4))


def objective(model, batch):
    return next(one for one in model.objectives(batch, 0) if one.trains == "model")


def beliefs(model, batch):
    return model.rssm(model.embed(to_pixels(batch.frames)), batch.actions)


def slope(value, part):
    found = torch.autograd.grad(value, [*part.parameters()], retain_graph=True)
    return torch.cat([one.flatten() for one in found])


@pytest.mark.parametrize(
    "method, settings, expected",
    [
        (
            Slac,
            {},
            {
                "reconstruction": STATE | {"decoder"},
                "state_kl": STATE,
                "reward": STATE | {"reward"},
            },
        ),
        (
            Tia,
            {"free_nats": 0},
            {
                "adversary": {"adversary"},
                "reconstruction": STATE | {"distractor", "decoder"},
                "reward": STATE | {"reward"},
                "state_kl": STATE,
                "alone": {"distractor", "alone"},
                "distractor_reward": {"distractor"},
                "distractor_kl": {"distractor"},
            },
        ),
        (
            DenoisedMdp,
            {"free_nats": 0},
            {
                "reconstruction": STATE | {"decoder"},
                "reward": STATE | {"reward", "noise_reward"},
                "state_kl": STATE,
                "noise_kl": STATE,
            },
        ),
        (
            IsoDream,
            {"free_nats": 0},
            {
                "reconstruction": STATE | {"free", "still", "decoder", "free_decoder"},
                "reward": STATE | {"reward"},
                "inverse": {"encoder", "inverse"},
                "state_kl": STATE,
            },
        ),
        (
            Repo,
            {},
            {"reward": STATE | {"reward"}, "priced_kl": STATE, "reconstruction": {"viewer"}},
        ),
        (
            InfoPower,
            {},
            {
                "information": STATE | {"critic"},
                "priced_cost": STATE | {"reward", "inverse"},
                "price": {"log_multiplier"},
            },
        ),
    ],
)
def test_each_term_trains_its_own_parts(method, settings, expected, batch):
    found = routes(build(method, **settings), batch)
    assert {term: set(parts) for term, parts in found.items()} == expected


@pytest.mark.parametrize("method", [Slac, Tia, DenoisedMdp, IsoDream, Repo, InfoPower])
def test_a_reward_is_read_from_the_frame_that_it_led_to(method, batch):
    model = build(method)
    batch.frames[:, -1] = 0
    before = objective(model, batch).terms["reward"]
    batch.frames[:, -1] = 255
    assert method.needs_rewards and objective(model, batch).terms["reward"] != before


@pytest.mark.parametrize(
    "method, terms",
    [
        (Tia, {"state_kl", "distractor_kl"}),
        (DenoisedMdp, {"state_kl"}),
        (IsoDream, {"state_kl"}),
    ],
)
def test_free_nats_silence_these_terms_only(method, terms, batch):
    found = routes(build(method, free_nats=1000), batch)
    assert {term for term, parts in found.items() if not parts} == terms


@pytest.mark.parametrize("method, share", [(IsoDream, 0.8), (Repo, 5 / 6)])
def test_the_priors_share_of_a_balanced_kl(method, share, batch):
    model = build(method, **({"free_nats": 0} if method is IsoDream else {}))
    plain = kl_divergence(*beliefs(model, batch)[1:]).mean()
    balanced = objective(model, batch).terms["state_kl"]
    assert_close(slope(balanced, model.rssm.prior), share * slope(plain, model.rssm.prior))


def test_slac_pays_for_its_first_layer_only(batch):
    model = build(Slac, stochastic_size=32, deterministic_size=256)
    features, posterior, prior = beliefs(model, batch)
    assert features.shape[-1] == 288 and posterior.mean.shape[-1] == 32
    assert not prior.mean[:, 0].any() and (prior.std[:, 0] == 1).all()
    assert_close(objective(model, batch).terms["state_kl"], kl_divergence(posterior, prior).mean())


def test_slacs_second_layer_is_random_and_sees_frames_only_through_the_first(batch):
    model = build(Slac)
    for net in (model.rssm.first_posterior, model.rssm.posterior):
        net[-1].weight.data.zero_()
    assert torch.equal(*(model.encode(x, batch.actions) for x in (batch.frames, ~batch.frames)))

    start, action, embedding = torch.randn(3, 20), batch.actions[:, 0], torch.randn(3, 16)
    z1, z2 = model.rssm.train().step(start, action, embedding)[0].split([4, 16], -1)
    drawn_from = Gaussian.from_output(model.rssm.memory(torch.cat([z1, start[:, 4:], action], -1)))
    assert 0.5 < ((z2 - drawn_from.mean) / drawn_from.std).std() < 1.5


def test_slac_learns_its_rewards_deviation(batch):
    model = build(Slac)
    model.reward[-1].weight.data.zero_()
    exact = -Normal(*Gaussian.from_output(model.reward[-1].bias)).log_prob(batch.rewards).mean()
    assert_close(objective(model, batch).terms["reward"], exact - math.log(2 * math.pi) / 2)


def test_tias_total(batch):
    loss = objective(build(Tia, adversary_weight=7, alone_weight=1.5, pixel_variance=1), batch)
    t = loss.terms
    task = t["reconstruction"] + t["reward"] + t["state_kl"]
    distractor = 1.5 * t["alone"] - 7 * t["distractor_reward"] + t["distractor_kl"]
    assert_close(loss.total(), task + distractor)


def test_tias_adversary_takes_all_its_steps_first(batch):
    model = build(Tia, adversary_steps=3)
    assert [one.trains for one in model.objectives(batch, 0)] == 3 * ["adversary"] + ["model"]
    terms = Update(model, Schedule(warm_up=0))(batch, 0)
    assert terms["distractor_reward"] < terms["adversary"]


def test_both_of_tias_models_hear_actions_and_move_the_mask(batch):
    model = build(Tia, mask_bias=0)
    one, other = (model.separate(batch.frames, a) for a in (batch.actions, -batch.actions))
    assert not torch.equal(one.agent, other.agent)
    assert not torch.equal(one.background, other.background)
    assert slope(one.mask.sum(), model.encoder).any()
    assert slope(one.mask.sum(), model.distractor.encoder).any()
    assert_close(one.reconstruction, one.mask * one.agent + (1 - one.mask) * one.background)


@pytest.mark.parametrize("method", [Tia, IsoDream])
def test_clears_help_can_be_taken_away(method, batch):
    helped, plain = (
        build(method, **settings).separate(batch.frames, batch.actions)
        for settings in ({}, {"mask_bias": 0, "bounded": False})
    )
    assert helped.mask.max() < 0.05 < 0.25 < plain.mask.min()
    assert_close(helped.agent, bounded_colours(plain.agent))


def test_actions_move_denoised_mdps_x_and_not_its_y(batch):
    pair = build(DenoisedMdp).rssm

    def imagine(dynamics, actions):
        features = torch.zeros(3, 20)
        for action in actions.unbind(1):
            h = dynamics.advance(features, action)
            features = torch.cat([Gaussian.from_output(dynamics.prior(h)).mean, h], -1)
        return features

    assert not torch.equal(imagine(pair.x, batch.actions), imagine(pair.x, -batch.actions))
    assert torch.equal(imagine(pair.y, batch.actions), imagine(pair.y, -batch.actions))


def test_denoised_mdp_gives_the_policy_x_and_adds_two_rewards(batch):
    model = build(DenoisedMdp, reward_variance=0.5)
    x, y = beliefs(model, batch)[0].chunk(2, -1)
    assert torch.equal(model.encode(batch.frames, batch.actions), x)
    error = (model.reward(x) + model.noise_reward(y) - batch.rewards).square().mean()
    assert_close(objective(model, batch).terms["reward"], error)


def test_denoised_mdps_floor_acts_on_each_step_and_y_pays_alpha_beta(batch):
    _, x_kl, y_kl = beliefs(build(DenoisedMdp), batch)
    floor = x_kl.mean().item()
    prices = {"free_nats": floor, "state_kl_weight": 2, "noise_price": 0.25}
    loss = objective(build(DenoisedMdp, **prices), batch)
    assert loss.terms["state_kl"] > 1.01 * floor
    assert_close(loss.terms["noise_kl"], y_kl.mean())
    assert loss.weights == {"state_kl": 2, "noise_kl": 0.5}


def test_actions_do_not_reach_iso_dreams_background(batch):
    model = build(IsoDream)
    one, other = (model.separate(batch.frames, a) for a in (batch.actions, -batch.actions))
    assert torch.equal(one.background, other.background) and not torch.equal(one.mask, other.mask)


def test_iso_dreams_still_picture_takes_what_two_free_masks_leave(batch):
    model = build(IsoDream, mask_bias=0)
    for decoder in (model.decoder, model.free_decoder):
        decoder.paint[-1].bias.data[192:] = 50  # both masks wide open
    layers, pixels = model.separate(batch.frames, batch.actions), to_pixels(batch.frames)
    still = bounded_colours(model.still(pixels))
    assert still.shape[1] == 1
    assert_close(layers.reconstruction, layers.agent + layers.background - still)
    pixels[:, 2:] = 0
    assert torch.equal(bounded_colours(model.still(pixels)), still)


def test_iso_dream_forecasts_a_frame_late_and_ends_a_window_unaided(batch):
    free, pixels = build(IsoDream).free, to_pixels(batch.frames).requires_grad_()
    for training, expected in [(False, [0, 1, 2, 3]), (True, [0, 1, 2])]:
        [found] = torch.autograd.grad(free.train(training)(pixels)[:, 4].sum(), pixels)
        assert [t for t in range(5) if found[:, t].any()] == expected


def test_iso_dreams_total(batch):
    loss = objective(build(IsoDream, pixel_variance=1), batch)
    t = loss.terms
    assert_close(loss.total(), t["reconstruction"] + 2 * t["reward"] + t["inverse"] + t["state_kl"])


def test_no_pixel_error_reaches_repos_encoder(batch):
    model = build(Repo, state_kl_weight=0.5)
    loss, viewing = model.objectives(batch, 0)
    assert_close(loss.total(), loss.terms["reward"] + 0.5 * loss.terms["state_kl"])
    viewing.total().backward()
    assert all(p.grad is None for p in model.groups()["model"])


@pytest.mark.parametrize("budget, direction", [(None, 0), (0, 1), (1000, -1)])
def test_repos_price_rises_while_the_kl_is_over_budget(budget, direction, batch):
    step = Update(build(Repo, kl_budget=budget, state_kl_weight=1), Schedule(warm_up=0))
    terms = [step(batch, update) for update in range(2)][-1]
    assert (terms["priced_kl"] - terms["state_kl"]).sign() == direction


@pytest.mark.parametrize("budget, direction", [(0, 1), (1000, -1)])
def test_infopowers_multiplier_rises_while_the_cost_is_over_budget(budget, direction, batch):
    step = Update(build(InfoPower, budget=budget), Schedule(warm_up=0))
    first, second = (step(batch, update)["multiplier"] for update in range(2))
    assert (second - first).sign() == direction


def test_infopowers_total(batch):
    loss = objective(build(InfoPower, first_multiplier=0.5), batch)
    t = loss.terms
    cost = t["state_kl"] + t["reward"] + t["inverse"]
    assert_close(loss.total(), 0.5 * cost - t["information"])


@pytest.mark.parametrize("bound", ["nwj", "nce"])
def test_infopower_learns_to_match_states_with_their_own_frames(bound, batch):
    model = build(InfoPower, bound=bound, first_multiplier=1e-3)
    step = Update(model, Schedule(learning_rate=0.01, warm_up=0))
    for update in range(25):
        step(batch, update)
    scores = model._scores(beliefs(model, batch)[0], model.embed(to_pixels(batch.frames)))
    assert _information(scores, bound) > 0.5 > 0 > _information(scores.roll(5, 0), bound)
    assert model.separate(batch.frames, batch.actions) is None


def test_infopowers_action_loss_reaches_the_encoder(batch):
    model = build(InfoPower)
    assert slope(objective(model, batch).terms["inverse"], model.encoder).any()


@pytest.mark.parametrize(
    "method, expected",
    [
        ("slac", {"pixel_variance": 0.04, "state_kl_weight": 1, "deterministic_size": 256}),
        (
            "tia",
            {"pixel_variance": 1, "state_kl_weight": 1, "reward_variance": 1}
            | {"adversary_weight": 30e3, "alone_weight": 1.5, "adversary_steps": 20},
        ),
        ("denoised-mdp", {"pixel_variance": 1, "state_kl_weight": 1, "noise_price": 0.25}),
        ("iso-dream", {"pixel_variance": 0.02, "state_kl_weight": 1, "action_variance": 1}),
        ("repo", {"state_kl_weight": 1e-5, "reward_variance": 0.04, "kl_budget": None}),
        ("infopower", {"state_kl_weight": 1}),
    ],
)
def test_paper_settings_on_the_one_dataset_where_clear_doubles_its_kl_weight(method, expected):
    origin = {"task": "walker-walk", "distraction": "grid"}
    config = resolve_settings(method, "paper", origin=origin).model
    assert {name: getattr(config, name) for name in expected} == expected
