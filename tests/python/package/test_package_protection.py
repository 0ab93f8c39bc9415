"""Strategies in Python, under personal scores, privacy and secure aggregation."""

import math

import pytest
import python_twins  # noqa: F401
from package_worlds import FEDERATED, WALKING, assert_same

import starling

pytestmark = pytest.mark.usefixtures("program")

FOR_EXAMPLES = {"privacy": {"level": "example", "clip": 1, "epsilon": 4}}
FOR_CLIENTS = {"privacy": {"level": "client", "clip": 1, "noise": 0.5}}


def test_a_client_is_scored_on_the_model_that_its_hook_gives():
    @starling.strategy("blank")
    class Blank(starling.Client):
        def personal_model(self, shared):
            return 0 * shared

    blank, plain = (
        starling.run(FEDERATED, set={"strategy": name, "data.local_test": 0.25})
        for name in ("blank", "fedavg")
    )
    assert blank.summary.personal_loss[0] == pytest.approx(math.log(3))
    assert blank.summary.loss[0] == plain.summary.loss[0]
    assert plain.summary.personal_loss[0] < 1


@pytest.mark.parametrize(
    ("name", "config", "protection"),
    [
        ("gossip", WALKING, FOR_EXAMPLES),
        ("fedprox", FEDERATED, FOR_EXAMPLES),
        ("fedprox", FEDERATED, FOR_CLIENTS),
        ("fedprox", FEDERATED, {"strategy.secure_aggregation": True}),
    ],
)
def test_a_twin_is_protected_as_the_built_in_strategy_is(name, config, protection):
    twin, built_in, clear = (
        starling.run(config, set={"strategy": strategy, "runtime.dtype": "float64"} | more)
        for strategy, more in ((f"my-{name}", protection), (name, protection), (name, {}))
    )
    assert_same(twin, built_in, tolerance=1e-6)
    assert twin.summary.loss[0] != clear.summary.loss[0]


def test_a_server_that_sees_single_uploads_gets_no_privacy_for_clients():
    with pytest.raises(starling.ConfigError, match="privacy"):
        starling.run(FEDERATED, set={"strategy": "my-scaffold"} | FOR_CLIENTS)
