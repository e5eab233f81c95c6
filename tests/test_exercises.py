"""The checker refuses plausible wrong answers, also those for which it has no advice."""

import numpy as np
import pytest
from scipy import special, stats

from clear_nb.exercises import labs
from clear_nb.exercises._problems import PROBLEMS
from clear_nb.exercises.checker import check


def right(name):
    return PROBLEMS[name].answer


def kl(gap=np.square, spread=np.square, scale=np.square):
    def attempt(mean_p, std_p, mean_q, std_q):
        fraction = (spread(std_p) + gap(mean_p - mean_q)) / (2 * scale(std_q))
        return (np.log(std_q / std_p) + fraction - 0.5).sum()

    return attempt


def cosine(update, updates):
    return (1 + np.cos(np.pi * update / updates)) / 2


WRONG = {
    "composite": [
        lambda colour, alpha, video: colour + (1 - alpha) * video.mean(),
        lambda colour, alpha, video: np.where(alpha > 0.5, colour, video),
    ],
    "window_starts": [
        lambda lengths, frames: right("window_starts")(lengths[:2], frames),
        lambda lengths, frames: right("window_starts")(sorted(lengths), frames),
    ],
    "mutual_information": [
        lambda table: stats.entropy(table.sum(0), base=2),
        lambda table: 1 + stats.entropy(table.sum(0), base=2) - stats.entropy(table.flat, base=2),
    ],
    "gaussian_kl": [
        kl(gap=np.abs),
        kl(gap=np.negative),
        kl(spread=np.abs),
        kl(scale=np.abs),
        lambda mean_p, std_p, mean_q, std_q: kl()(mean_p**2, std_p, mean_q**2, std_q),
    ],
    "model_loss": [
        lambda elbo, state, adversary, weight: elbo + weight * state - adversary,
        lambda elbo, state, adversary, weight: weight * (elbo + state - adversary),
    ],
    "learning_rate": [
        lambda k, peak, warm_up, updates: 0.1 * min(1, (k + 1) / warm_up) * cosine(k, updates),
        lambda k, peak, warm_up, updates: peak * min((k + 1) / warm_up, cosine(k, updates)),
    ],
    "n_step_target": [
        lambda rewards, value, g, end: right("n_step_target")(rewards, value, 1 - g, end),
        lambda rewards, value, g, end: right("n_step_target")(rewards[:3], value, g, end),
        lambda rewards, value, g, end: right("n_step_target")(rewards, max(value, 0), g, end),
    ],
    "r_squared": [
        lambda truth, guess: right("r_squared")(guess, truth),
        lambda truth, guess: max(0, right("r_squared")(truth, guess)),
    ],
    "half_width": [
        lambda scores: stats.t.ppf(0.95, len(scores) - 1) * stats.sem(scores),
        lambda scores: stats.t.ppf(0.975, len(scores)) * stats.sem(scores),
    ],
    "coverage": [
        lambda x, f, b: min(1, np.linalg.norm(x - b) / np.linalg.norm(f - b)),
        lambda x, f, b: min(1, (x - b) @ (f - b) / ((f - b) @ (f - b))),
    ],
    "total_correlation": [
        lambda matrix: -np.log(1 - matrix[0, 1] ** 2 / (matrix[0, 0] * matrix[1, 1])) / 2,
        lambda matrix: right("total_correlation")(np.abs(matrix)),
    ],
    "distillation_loss": [
        lambda t, s: -(special.softmax(t, -1) * special.log_softmax(s, -1)).sum(),
        lambda t, s: right("distillation_loss")(np.abs(t), np.abs(s)),
    ],
    "lambda_target": [
        lambda rewards, values, g, decay: right("lambda_target")(rewards, values, decay, g),
        lambda rewards, values, g, decay: right("lambda_target")(rewards, values, 0.9, decay),
    ],
    "steps_to_reach": [
        lambda steps, returns, goal: 10 * min(np.flatnonzero(returns >= goal) + 1, default=np.inf),
        lambda steps, returns, goal: max(steps[returns >= goal], default=np.inf),
    ],
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_wrong_formulas_are_refused_for_their_values(name):
    for attempt in WRONG[name]:
        attempt.__name__ = name
        feedback = check(attempt)
        assert not feedback and ", and not " in feedback.message, feedback


def test_the_formula_that_the_wrong_divergences_depart_from_is_accepted():
    attempt = kl()
    attempt.__name__ = "gaussian_kl"
    assert check(attempt)


KL, _, CRITIC, ACTOR = (answer for answer, _ in labs.LABS.values())
WRONG_LOSSES = {
    "kl_term": [
        lambda mean_p, std_p, mean_q, std_q: KL(mean_q, std_q, mean_p, std_p),
        lambda mean_p, std_p, mean_q, std_q: KL(mean_p, std_p, mean_q, std_q) / mean_p.shape[-1],
        lambda mean_p, std_p, mean_q, std_q: KL(mean_p, std_p, mean_q.detach(), std_q),
    ],
    "game": [
        lambda error, latents: (error(latents), -error(latents)),
        lambda error, latents: (error(latents.detach()), error(latents)),
        lambda error, latents: (error(latents.detach()), -error(latents.detach())),
        lambda error, latents: error(latents.detach()),
    ],
    "critic_loss": [
        lambda q, r, discount, later: (q - r - discount * later.amin(0)).square().mean(1).sum(),
        lambda q, r, discount, later: CRITIC(q, r, discount, later.mean(0, keepdim=True)),
        lambda q, r, discount, later: CRITIC(q, r, 0.99, later),
    ],
    "actor_loss": [
        lambda value, chosen, recorded, alpha: ACTOR(value, chosen, recorded, -alpha),
        lambda value, chosen, recorded, alpha: ACTOR(value, chosen, recorded, 2.5),
        lambda value, chosen, recorded, alpha: ACTOR(value.detach(), chosen, recorded, alpha),
    ],
}


@pytest.mark.parametrize("name", labs.LABS)
def test_wrong_losses_are_refused_for_their_values_or_gradients(name):
    for attempt in WRONG_LOSSES[name]:
        attempt.__name__ = name
        feedback = labs.check(attempt)
        assert not feedback and " is wrong." in feedback.message, feedback
