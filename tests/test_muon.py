"""One Muon serves offline training and the online agents."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from clear_nb._base.migrations import with_muon_in_adam
from clear_nb.nets.learner import Learner, Objective
from clear_nb.training._muon import orthogonalise
from clear_nb.training.online import OnlineUpdate


@pytest.mark.parametrize("rounds", [1, 3, 5, 7])
@pytest.mark.parametrize("rank", [1, 40])
def test_each_round_applies_the_polynomial_to_the_singular_values(rounds, rank):
    torch.manual_seed(0)
    matrix = torch.randn(90, rank) * torch.logspace(0, -3, rank) @ torch.randn(rank, 40)
    u, values, v = torch.linalg.svd(matrix.double(), full_matrices=False)
    values = values / values.square().norm().sqrt()
    for _ in range(rounds):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    assert_close(orthogonalise(matrix, rounds).double(), u * values @ v, atol=2e-3, rtol=0)


class Agent(Learner):
    """Its first layer is never used, so no optimiser has any state for it."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(3, 3) for _ in range(2))
        self.scalar = nn.Parameter(torch.zeros(()))

    def groups(self):
        return {"model": [*self.layers.parameters()], "other": [self.scalar]}

    def rates(self):
        return {"model": 0.1, "other": 0.01}

    def matrix_rate(self):
        return 0.2

    def objectives(self, batch, update):
        yield Objective({"error": self.layers[1](batch).square().sum()})
        yield Objective({"scalar": self.scalar}, trains="other")


def test_each_group_and_the_matrices_move_at_their_own_rates():
    torch.manual_seed(0)
    agent, batch = Agent(), torch.randn(8, 3)
    layer, before = agent.layers[1], copy.deepcopy(agent.layers[1])
    before(batch).square().sum().backward()
    OnlineUpdate(agent)(batch, 0, share=0.5)
    assert_close(agent.scalar.item(), -0.005)
    assert_close(before.bias - layer.bias, 0.05 * before.bias.grad.sign())
    assert_close(before.weight - layer.weight, 0.1 * orthogonalise(before.weight.grad, 5))


def test_momentum_from_a_separate_optimiser_finds_its_matrix():
    step = OnlineUpdate(Agent())
    step(torch.ones(8, 3), 0)
    new = {name: adam.state_dict() for name, adam in step.optimisers.items()}
    old = copy.deepcopy(new)
    old["model matrices"] = {"state": {1: {"mean": old["model"]["state"].pop(2)["exp_avg"]}}}
    found = with_muon_in_adam({"episode": 2, "optimisers": old}, step.matrices())
    assert found["episode"] == 2 and found["optimisers"].keys() == new.keys()
    for name, stored in found["optimisers"].items():
        assert_close(stored["state"], new[name]["state"])
