"""Presets are data, and a user's own behave as the built-in ones do."""

import pytest
import torch

import clear_nb
from clear_nb import UserError
from clear_nb.data.windows import Spec
from clear_nb.presets import resolve_preset
from clear_nb.runs.catalogue import AGENTS, METHODS
from clear_nb.runs.settings import resolve_settings, resolve_transfer_settings


@pytest.mark.parametrize("parent", ["tiny", "quick", "paper"])
def test_a_copy_resolves_exactly_as_its_parent(parent):
    clear_nb.register_preset("copy", parent)
    clear_nb.register_preset("copy-of-copy", "copy")
    origin = {"task": "walker-walk", "distraction": "grid"}
    for name in ("copy", "copy-of-copy"):
        assert resolve_preset(name).data == resolve_preset(parent).data
        for method in METHODS.built_in:
            settings = [resolve_settings(method, one, None, origin) for one in (name, parent)]
            assert settings[0] == settings[1]
        for agent in AGENTS.built_in:
            assert resolve_transfer_settings(agent, name) == resolve_transfer_settings(
                agent, parent
            )


def test_own_changes_go_over_a_methods_defaults_and_under_the_calls():
    changes = {"training.updates": 7, "model.inverse_weight": 3}
    clear_nb.register_preset("mine", settings=changes, transfer={"training.batch": 5})
    assert resolve_settings("bc", "mine").training.updates == 7  # which has no inverse_weight
    assert resolve_settings("clear", "mine").model.inverse_weight == 3
    assert resolve_settings("clear-elbo", "mine").model.inverse_weight == 0
    assert resolve_settings("bc", "mine", {"training.updates": 8}).training.updates == 8
    assert resolve_transfer_settings("curl", "mine").training.batch == 5


def test_mistakes_are_named():
    clear_nb.register_preset("typo", settings={"training.update": 7})
    with pytest.raises(UserError, match="preset 'typo' has no setting .*training.updates"):
        resolve_settings("clear", "typo")
    with pytest.raises(UserError, match="'paper' is a built-in preset"):
        clear_nb.register_preset("paper")
    with pytest.raises(UserError, match="descend from itself"):
        clear_nb.register_preset("typo", "typo")
    with pytest.raises(UserError, match="Unknown preset 'quick@1'"):
        resolve_settings("clear", "quick@1")


def test_long_multiplies_each_methods_own_updates_unless_they_are_given():
    for method in ("clear", "bc"):
        quick, long = (resolve_settings(method, preset) for preset in ("quick", "long"))
        assert long.training.updates == 12 * quick.training.updates and long.model == quick.model
    assert resolve_settings("clear", "long", {"training.updates": 7}).training.updates == 7


@pytest.mark.parametrize(
    ("method", "key"),
    [
        ("clear-lens", "model.networks"),
        ("acro", "model.stochastic_size"),
        ("acro", "training.window"),
        ("bc", "policy.updates"),
        ("state", "training.updates"),
    ],
)
def test_a_setting_that_a_method_does_not_read_is_refused_by_name(method, key):
    with pytest.raises(UserError, match=f"{method}' has no setting '{key}'"):
        resolve_settings(method, changes={key: 3})


def noting_reads(config, reads):
    """A copy of a frozen dataclass that adds the key of each field that is read to `reads`."""

    class Noting(type(config)):
        def __getattribute__(self, name):
            reads.add(f"model.{name}")
            return super().__getattribute__(name)

    copy = object.__new__(Noting)
    vars(copy).update(vars(config))
    return copy


@pytest.mark.parametrize("name", sorted(METHODS.built_in - {"dinov2", "clear-invdyn", "true-mask"}))
def test_a_method_has_the_settings_that_it_reads(name, data):
    """Two of those left out are another method's class, with some of its parts switched off."""
    settings = resolve_settings(name, "tiny")
    reads = set()
    model = METHODS[name].kind(Spec.of(data), noting_reads(settings.model, reads))
    for stage in model.training_stages[:-2]:
        stage.batches(model, data, 4, 4, torch.device("cpu"))
    if any(model.groups().values()):
        batches = model.batches(data, 4, 4, torch.device("cpu"))
        for update in (0, 100):
            list(model.objectives(batches(), update))
        model.finish(batches)
    if not model.acts:
        model.extra_views()
    fields = settings.all_fields().keys()
    assert reads & fields == {key for key in settings.values if key.startswith("model.")}
