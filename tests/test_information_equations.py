"""Every identity and bound of the paper, in random worlds with random encoders."""

from dataclasses import replace

import pytest
import torch

from clear_nb.information.elbo import (
    Variational,
    best_variational,
    disentangled_objective,
    elbo,
    elbo_terms,
)
from clear_nb.information.exopomdp import (
    Encoder,
    random_exopomdp,
    rule_table,
    switch_encoder,
    two_switches,
)
from clear_nb.information.joint import Joint, random_table
from clear_nb.information.outcomes import OUTCOMES, classify
from clear_nb.information.regulariser import inverse_bound, regulariser, sequence_objective
from clear_nb.information.superfluous import state_objective, superfluous_information

ENCODERS = 8
CONTEXT = "Shat2 A2"  # of step 3


def same(left, right):
    return bool((left - right).abs().max() < 1e-9)


def differ(left, right):
    return bool((left - right).abs().max() > 1e-6)


def guess(joint, x, given=""):
    """A random q(x | given) for each encoder."""
    return random_table(*joint.conditional(x, given).shape)


def guess_variational(joint, t):
    return Variational(
        *(random_table(*table.shape) for table in vars(best_variational(joint, t)).values())
    )


def pair(code, t):
    return f"{code}{t} {code}{t + 1}"


def elbo_gaps(joint, q, t):
    context = f"Shat{t - 1} A{t - 1}" if t > 1 else ""
    memory = joint.information(f"Ehat{t}", f"Ehat{t - 1}", given=f"O{t}") if t > 1 else 0
    return (
        joint.divergence(f"O{t}", q.decoder, given=f"Shat{t} Ehat{t}"),
        joint.divergence(f"Shat{t}", q.prior, given=context),
        joint.divergence(f"Ehat{t}", q.exogenous_prior) + memory,
    )


@pytest.fixture(params=range(8))
def seed(request):
    torch.manual_seed(request.param)
    return request.param


@pytest.fixture
def joint(seed):
    """Three steps. Odd seeds have a recurrent exogenous encoder; two have a watching policy."""
    states, distractors, actions, frames, codes, others = torch.randint(2, 4, (6,)).tolist()
    world = random_exopomdp(states, distractors, actions, frames)
    if seed >= 6:
        world = replace(world, policy=random_table(states, distractors, actions))
    state = Encoder(random_table(ENCODERS, codes, actions, frames, codes), "latent action frame")
    exogenous = Encoder(random_table(ENCODERS, frames, others))
    if seed % 2:
        exogenous = Encoder(random_table(ENCODERS, others, frames, others), "latent frame")
    return world.unroll(3, state, exogenous)


def test_chain_rule_and_interaction_information(joint):
    i, (x, y, z) = joint.information, ("Shat3", "O3", "Shat2 Ehat3")
    assert same(i(x, f"{y} {z}"), i(x, y) + i(x, z, given=y))
    assert differ(i(x, f"{y} {z}"), i(x, y) + i(x, z))
    assert same(i(x, y) - i(x, y, given=z), i(y, z) - i(y, z, given=x))
    assert differ(i(x, y) - i(x, y, given=z), i(y, z, given=x) - i(y, z))


def test_data_processing(joint):
    i = joint.information
    assert same(i("S1", "O1") - i("S1", "Shat1"), i("S1", "O1", given="Shat1"))
    assert (i("S1", "Shat1") <= i("S1", "O1") + 1e-9).all()


def test_state_and_distractor_are_independent_unless_the_policy_watches(joint, seed):
    assert same(joint.information("A2", "E3", given="E2"), 0)
    assert (differ if seed >= 6 else same)(joint.information("S1 S2 S3", "E1 E2 E3"), 0)


def test_equation_1(joint):
    i = joint.information
    assert same(state_objective(joint, 3), i("Shat3", "O3") - i("Shat3", "O3", given=CONTEXT))
    assert differ(state_objective(joint, 3), i("Shat3", "O3") - i("Shat3", "O3", given="Shat2"))


def test_equation_2(joint):
    i = joint.information
    right = i("S2 A2", "S3") + superfluous_information(joint, 3)
    missed, hidden = i("S3", "S2", given=CONTEXT), i(CONTEXT, "S3", given="O3")
    assert same(i("S3", "Shat2", given="S2 A2"), 0) and differ(i("S3", "Shat2 A2 S2"), 0)
    assert same(i(CONTEXT, "O3"), right - missed - hidden)
    assert (state_objective(joint, 3) <= i(CONTEXT, "O3") + 1e-9).all()
    assert (i(CONTEXT, "O3") < right - 1e-6).all()  # so the equality does not hold in general


def test_equation_2_is_an_equality_when_frame_and_code_show_everything(seed):
    shown = rule_table(lambda s, e: 2 * s + e, (3, 2), 6)
    joint = replace(random_exopomdp(frames=6), emission=shown).unroll(3, Encoder(torch.eye(6)))
    right = joint.information("S2 A2", "S3") + superfluous_information(joint, 3)
    assert same(state_objective(joint, 3), right)


def test_equation_3(joint, seed):
    i, exact = joint.information, disentangled_objective(joint, 3)
    given_frame, overlap = i("Ehat3", "Shat3", given="O3"), i("Ehat3", "Shat3")
    state_part = state_objective(joint, 3)
    assert same(exact, state_part + given_frame - overlap)
    assert same(exact, state_part + i("Ehat3", "O3", given="Shat3") - i("Ehat3", "O3"))
    assert differ(exact, state_part - given_frame + overlap)
    assert (differ if seed % 2 else same)(given_frame, 0)


@pytest.mark.parametrize("t", [1, 3])
def test_equations_4_and_5(joint, t):
    exact, q = disentangled_objective(joint, t), guess_variational(joint, t)
    assert (elbo(joint, q, t) < exact).all()
    assert same(exact - elbo(joint, q, t), sum(elbo_gaps(joint, q, t)))
    memory = joint.information("Ehat3", "Ehat2", given="O3") if t == 3 else 0
    assert same(exact - elbo(joint, best_variational(joint, t), t), memory)


@pytest.mark.parametrize("code", ["Shat", "Ehat"])
def test_equations_6_and_7(joint, code):
    codes = pair(code, 2)
    exact, head = joint.information("A2", codes), guess(joint, "A2", codes)
    best = joint.conditional("A2", codes)
    assert (inverse_bound(joint, code, head, 2) < exact).all()
    assert same(exact - inverse_bound(joint, code, head, 2), joint.divergence("A2", head, codes))
    assert same(exact, inverse_bound(joint, code, best, 2))
    assert differ(exact, inverse_bound(joint, code, best.transpose(-2, -3), 2))  # time reversed


def test_equation_8(joint):
    q = guess_variational(joint, 2)
    head, adversary = (guess(joint, "A2", pair(code, 2)) for code in ("Shat", "Ehat"))
    value = elbo(joint, q) + inverse_bound(joint, "Shat", head, 2)
    value = value - inverse_bound(joint, "Ehat", adversary, 2)
    gaps = sum(elbo_gaps(joint, q, 2)) + joint.divergence("A2", head, pair("Shat", 2))
    adversary_gap = joint.divergence("A2", adversary, pair("Ehat", 2))
    exact = disentangled_objective(joint) + regulariser(joint, 2)
    assert same(value, exact - gaps + adversary_gap)
    assert differ(value, exact - gaps - adversary_gap)


def state_space_elbo(joint, decoder):
    """Equation 9 with random priors, the log-likelihood, and the KL between the posteriors."""
    first, prior = guess(joint, "Shat1"), guess(joint, "Shat3", CONTEXT)
    model, value = Joint(), 0
    for t, (q, context) in enumerate([(first, ""), (prior, "Shat1 A1"), (prior, CONTEXT)], 1):
        model = model.extend(f"Shat{t}", q, context).extend(f"O{t}", decoder, f"Shat{t}")
        model = model.extend(f"A{t}", guess(joint, "A1"))
        value = value - joint.cross_entropy(f"O{t}", decoder, f"Shat{t}")
        value = value - joint.divergence(f"Shat{t}", q, context, extra=f"O{t}")
    frames, codes, data = "O1 O2 O3", "Shat1 Shat2 Shat3", "O1 O2 O3 A1 A2"
    evidence = -joint.cross_entropy(frames, model.conditional(frames, "A1 A2"), "A1 A2")
    return value, evidence, joint.divergence(codes, model.conditional(codes, data), data)


def test_equation_9(joint):
    value, evidence, gap = state_space_elbo(joint, guess(joint, "O1", "Shat1"))
    assert (value < evidence).all() and same(evidence - value, gap)
    exact = sum(state_objective(joint, t) - joint.entropy(f"O{t}") for t in (1, 2, 3))
    assert (value < exact).all()


def test_equation_9_is_tight_when_the_encoder_is_the_posterior(seed):
    joint = random_exopomdp().unroll(3, Encoder(torch.eye(4)))
    value, evidence, _ = state_space_elbo(joint, torch.eye(4))
    assert same(value, evidence)


def test_equation_10(joint):
    codes, q = "Shat3 Ehat3", guess_variational(joint, 3)
    exact, entropy = joint.information(codes, "O3"), joint.entropy("O3")
    bound = entropy - elbo_terms(joint, q, 3)["reconstruction"]
    assert (bound < exact).all() and same(exact - bound, joint.divergence("O3", q.decoder, codes))
    best = elbo_terms(joint, best_variational(joint, 3), 3)["reconstruction"]
    assert same(exact, entropy - best) and differ(exact, -best)


@pytest.mark.parametrize(("code", "context"), [("Shat3", CONTEXT), ("Ehat3", "Ehat2")])
def test_equation_11(joint, code, context):
    exact = joint.information(code, "O3", context)
    prior, best = guess(joint, code, context), joint.conditional(code, context)
    bound = joint.divergence(code, prior, context, extra="O3")
    assert (bound > exact).all() and same(bound - exact, joint.divergence(code, prior, context))
    assert same(exact, joint.divergence(code, best, context, extra="O3"))
    reverse = joint.table(context) * (prior * (prior / best).log2()).sum(-1)
    assert differ(bound - exact, reverse.flatten(1).sum(1))


def test_sequence_objective(joint):
    c_s, c_e, c_invdyn = (3 * torch.rand(3)).tolist()
    models = [guess_variational(joint, t) for t in (1, 2, 3)]
    heads = [guess(joint, f"A{t}", pair("Shat", t)) for t in (1, 2)]
    adversaries = [joint.conditional(f"A{t}", pair("Ehat", t)) for t in (1, 2)]
    expected = 0
    for t, q in enumerate(models, 1):
        decoder, state, exogenous = elbo_gaps(joint, q, t)
        expected += disentangled_objective(joint, t, c_s, c_e) - joint.entropy(f"O{t}")
        expected -= decoder + c_s * state + c_e * exogenous
    for t, head in enumerate(heads, 1):
        gap = joint.divergence(f"A{t}", head, pair("Shat", t))
        expected += c_invdyn * (regulariser(joint, t) - gap)
    assert same(sequence_objective(joint, models, heads, adversaries, c_s, c_e, c_invdyn), expected)
    swapped = sequence_objective(joint, models, heads, adversaries, c_e, c_s, c_invdyn)
    assert differ(swapped, expected)


def test_copying_the_action_is_free_and_maximises_equation_6(seed):
    copy = Encoder(torch.eye(3), reads="action")
    joint = random_exopomdp(actions=3).unroll(3, copy)
    assert same(joint.information("A2", "Shat2 Shat3"), joint.entropy("A2"))
    assert same(joint.information("Shat3", "O3", given=CONTEXT), 0)


@pytest.mark.parametrize("c_invdyn", [0, 0.1, 1])
def test_the_desired_solution_wins_exactly_inside_its_window(seed, c_invdyn):
    reliability, persistence = (0.7 + 0.29 * torch.rand(2)).tolist()
    world, ratios = two_switches(reliability, persistence), torch.linspace(0.01, 0.99, 99).double()
    contents = ["agent", "distractor", "both", "nothing"]
    scores = {}
    for state in contents:
        for exogenous in contents:
            joint = world.unroll(2, switch_encoder(state), switch_encoder(exogenous))
            score = disentangled_objective(joint, 2, 1.0, ratios) + c_invdyn * regulariser(joint)
            scores[state, exogenous] = score
    desired = scores.pop(("agent", "distractor"))
    wins = desired > torch.stack(list(scores.values())).amax(0)
    low = joint.entropy("S2", "S1 A1") - 2 * c_invdyn * joint.information("A1", "S1 S2")
    assert torch.equal(wins, (low < ratios) & (ratios < joint.entropy("E2", "E1")))


@pytest.mark.parametrize(
    ("codes", "outcome"),
    [
        ([1, 1, 0, 0], "desired"),
        ([0, 1, 0, 1], "flipped"),
        ([3, 1, 0, 2], "both"),
        ([2, 2, 2, 2], "neither"),
        ([0, 1, 1, 0], "mixed"),
        ([0, 0, 1, 2], "mixed"),
    ],
)
def test_classify(codes, outcome):
    joint = two_switches().unroll(2, Encoder(torch.eye(4)[codes]))
    assert OUTCOMES[classify(joint)] == outcome
