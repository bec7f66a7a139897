"""The contract in core/: its declarations, its exports, and that no other code probes for it."""

import ast
import importlib
import re

import numpy as np
import pytest

from pipeline import agents, envs
from pipeline.config.targets import CONF
from pipeline.core import agent as contract
from pipeline.core.capabilities import ChangingBandit, GymnasiumBacked, StochasticPolicyTask
from pipeline.core.components import PACKAGE
from pipeline.core.environment import Environment

COMPONENT = re.compile(r"(^|[._])(agent|env|bandit|features|constructor|prototype)$")
# Besides core/: the contract of feature maps, and the checks of Gymnasium's own objects.
PROBING_PATHS = "core/", "agents/linear/features/interface.py", "envs/gym/"


def find_probes(source):
    """Return each call that tests whether a component has a member of a fixed name."""
    calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
    return [
        ast.unparse(call)
        for call in calls
        if (ast.unparse(call.func), len(call.args)) in {("hasattr", 2), ("getattr", 3)}
        and COMPONENT.search(ast.unparse(call.args[0]))
        and isinstance(call.args[1], ast.Constant)
    ]


@pytest.mark.parametrize(
    ("source", "is_probe"),
    [
        ("hasattr(agent, 'values')", True),
        ("getattr(self._plan.env, 'means', ())", True),
        ("getattr(agent, option)", False),
        ("hasattr(value, 'tolist')", False),
    ],
)
def test_probes_are_detected(source, is_probe):
    assert find_probes(source) == [source] * is_probe


def test_only_the_contract_probes_agents_and_environments():
    probes = [
        f"{name}: {probe}"
        for path in PACKAGE.rglob("*.py")
        if not (name := path.relative_to(PACKAGE).as_posix()).startswith(PROBING_PATHS)
        for probe in find_probes(path.read_text(encoding="utf-8"))
    ]
    assert probes == []


@pytest.mark.parametrize("package", [agents, envs])
def test_each_packaged_target_is_exported(package):
    text = "".join(path.read_text(encoding="utf-8") for path in CONF.rglob("*.yaml"))
    targets = set(re.findall(rf"_target_: {package.__name__}\.(\w+)", text))
    modules = {name: module for module, names in package.EXPORTS.items() for name in names}
    assert targets
    assert targets <= modules.keys()
    for name, module in modules.items():
        definitions = vars(importlib.import_module(f"{package.__name__}.{module}"))
        assert getattr(package, name) is definitions[name]
    with pytest.raises(AttributeError, match="defines no Missing"):
        _ = package.Missing


def test_a_reference_value_can_be_assigned_or_computed():
    class Custom(Environment):
        def __init__(self):
            self.optimal_value = 2.0

        @property
        def random_value(self):
            return self.optimal_value / 2

    env = Custom()
    assert (env.optimal_value, env.random_value, env.reference_value) == (2.0, 1.0, None)


def test_capabilities_select_their_environments():
    corridor, cartpole = envs.ShortCorridor(10), envs.CartPole(10, 1)
    bandit = envs.BernoulliBandit(2, None, change_every=5)
    expected = {StochasticPolicyTask: corridor, GymnasiumBacked: cartpole, ChangingBandit: bandit}
    for capability, owner in expected.items():
        assert [env for env in expected.values() if isinstance(env, capability)] == [owner]


def test_an_agent_may_delegate_its_optional_members():
    class Table:
        values, observation_type = np.zeros((3, 2)), "vector"

    class Wrapper:
        def __getattr__(self, name):
            return getattr(Table, name)

    assert contract.has_value_table(Wrapper(), 3, 2)
    assert contract.get_observation_type(Wrapper()) == "vector"
    assert not contract.has_greedy_policy(Wrapper())
    assert contract.get_exported_arrays(Wrapper()) == {}
