"""The exact laboratory against brute force, its gradients, and its refusals."""

import math
from collections import defaultdict
from dataclasses import replace
from itertools import product

import pytest
import torch
from torch.testing import assert_close

from clear_nb._base.errors import UserError
from clear_nb.information.exopomdp import (
    Encoder,
    random_exopomdp,
    rule_table,
    switch_encoder,
    two_switches,
)
from clear_nb.information.joint import Joint, maximise, random_table
from clear_nb.information.regulariser import sequence_objective
from clear_nb.information.superfluous import state_objective

COIN = Joint().extend("X", [0.5, 0.5])
WORLD = two_switches()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_an_episode_matches_a_sum_over_every_outcome():
    world, encoder = random_exopomdp(2, 2, 2, 3), random_table(2, 2, 3, 2)
    names = "S1 E1 O1 Shat1 A1 S2 E2 O2 Shat2".split()
    chances = {}
    for outcome in product(*(range(3 if name[0] == "O" else 2) for name in names)):
        s, e, o, z, a, s2, e2, o2, z2 = outcome
        first = world.first_state[s] * world.first_distractor[e] * world.emission[s, e, o]
        move = world.policy[s, a] * world.transition[s, a, s2] * world.drift[e, e2]
        codes = encoder[0, 0, o, z] * encoder[z, a, o2, z2]
        chances[outcome] = float(first * move * world.emission[s2, e2, o2] * codes)

    def entropy(variables):
        totals = defaultdict(float)
        for outcome, chance in chances.items():
            totals[tuple(outcome[names.index(name)] for name in variables.split())] += chance
        return -sum(p * math.log2(p) for p in totals.values())

    joint = world.unroll(2, Encoder(encoder, reads="latent action frame"))
    assert joint.table(" ".join(names)).flatten().tolist() == pytest.approx(list(chances.values()))
    expected = entropy("Shat2 A1") + entropy("E1 O2 A1") - entropy("Shat2 E1 O2 A1") - entropy("A1")
    assert abs(joint.information("Shat2", "O2 E1", given="A1") - expected) < 1e-9
    assert abs(joint.entropy("S2", given="O1") - (entropy("S2 O1") - entropy("O1"))) < 1e-9


def test_a_batch_gives_what_its_members_give_alone():
    world, tables = random_exopomdp(), random_table(2, 3, 4, 2)
    joint = world.unroll(2, Encoder(tables))
    alone = [state_objective(world.unroll(2, Encoder(table))) for table in tables.flatten(0, 1)]
    assert_close(state_objective(joint).flatten(), torch.stack(alone))
    assert joint.entropy("S1").shape == (2, 3)


def test_the_order_of_an_encoders_inputs_is_the_order_of_its_axes():
    world, table = random_exopomdp(), random_table(3, 2, 4, 3)
    usual = world.unroll(3, Encoder(table, "latent action frame"))
    turned = world.unroll(3, Encoder(table.permute(2, 0, 1, 3), "frame latent action"))
    assert_close(usual.table("Shat1 Shat3 S3"), turned.table("Shat1 Shat3 S3"))


def test_long_episodes_are_cheap_and_exact():
    agree = (1 + 0.8**39) / 2
    table = WORLD.unroll(40, switch_encoder("distractor")).table("Shat1 Shat40")
    assert abs(table.trace() - agree) < 1e-9


def test_gradients_match_finite_differences():
    world = random_exopomdp()

    def objective(logits):
        return state_objective(world.unroll(2, Encoder(logits.softmax(-1))))

    assert torch.autograd.gradcheck(objective, torch.randn(4, 2).double().requires_grad_())


def test_zeros_give_finite_gradients_and_uniform_conditionals():
    table = torch.tensor([[1.0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 1, 0]], requires_grad=True)
    joint = WORLD.unroll(2, Encoder(table))
    state_objective(joint).backward()
    assert table.grad.isfinite().all()
    assert joint.conditional("O1", given="Shat1")[2].tolist() == [0.25] * 4


def test_ruling_out_a_possible_outcome_costs_infinitely_much():
    assert COIN.cross_entropy("X", [1, 0]) == COIN.divergence("X", [1, 0]) == math.inf


def test_maximise_finds_the_best_guess_and_keeps_zeros():
    joint, start = Joint().extend("X", [0.2, 0.8, 0]), torch.tensor([0.9, 0.1, 0])
    [q] = maximise(lambda q: -joint.cross_entropy("X", q), start, steps=100)
    assert q.tolist() == pytest.approx([0.2, 0.8, 0], abs=0.01) and q[2] == 0
    assert start.tolist() == pytest.approx([0.9, 0.1, 0])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: COIN.extend("Y", [0.5, 0.6]), "must sum to 1, not 1.1"),
        (lambda: COIN.extend("Y", [1.5, -0.5]), "negative"),
        (lambda: COIN.extend("Y", [math.nan, 1]), "NaN"),
        (lambda: COIN.extend("Y", [[1], [0.5, 0.5]]), "not an array"),
        (lambda: COIN.extend("Y", torch.eye(3), given="X"), r"\(3, 3\), not \(2, outcomes\)"),
        (lambda: COIN.extend("X", [1]), "new name"),
        (lambda: COIN.extend("Y Z", [1]), "one word"),
        (lambda: COIN.extend("Y", random_table(3, 2)).extend("Z", random_table(4, 2)), "batch"),
        (lambda: COIN.entropy("Y"), "Unknown variable 'Y'. Choose from: X"),
        (lambda: COIN.information("X", "X"), "twice"),
        (lambda: COIN.cross_entropy("X", [0.2, 0.3, 0.5]), "outcomes"),
        (lambda: COIN.divergence("", [1]), "at least one variable"),
        (lambda: replace(WORLD, transition=random_table(2, 2, 3)), "transition has shape"),
        (lambda: replace(WORLD, emission=random_table(3, 2, 4)), r"not \(2, 2, any\)"),
        (lambda: replace(WORLD, policy=[0.5, 0.5]), "policy has shape"),
        (lambda: replace(WORLD, drift=[[1, 1], [0, 1]]), "drift must sum to 1"),
        (lambda: WORLD.unroll(0), "at least one step"),
        (lambda: WORLD.unroll(2, Encoder(torch.eye(3))), "Shat1 has shape"),
        (lambda: Encoder(torch.eye(4), reads="state"), "Unknown encoder input"),
        (lambda: Encoder(torch.eye(4), reads="latent frame"), "an axis for each"),
        (lambda: rule_table(lambda s: s + 1, (2,), 2), "The rule gives 2"),
        (lambda: two_switches(persistence=1.1), "impossible"),
        (lambda: switch_encoder("floor"), "Choose from: agent"),
        (lambda: sequence_objective(WORLD.unroll(), [], [], []), "T - 1 heads"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(UserError, match=message):
        mistake()
