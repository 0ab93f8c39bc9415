"""Small configs for the tests of the Python package, and ways to compare their results."""

import pandas as pd

DATA = {"name": "synthetic", "classes": 3, "features": 8, "examples": 120, "test_examples": 60}
COMMON = {
    "data": DATA,
    "model": "logistic",
    "train": {"lr": 0.1, "batch_size": 8},
    "devices": {"count": 6, "step_time": "100ms"},
    "network": {"bandwidth": "100kbps", "latency": "5ms"},
}
FEDERATED = COMMON | {
    "strategy": "fedavg",
    "evaluate": {"every_rounds": 1},
    "stop": {"rounds": 4},
}
WALKING = COMMON | {
    "strategy": "gossip",
    "contacts": {"kind": "random-waypoint", "area": ["60m", "60m"], "range": "15m"},
    "evaluate": {"every": "1min"},
    "stop": {"time": "4min"},
}
RING = FEDERATED | {"strategy": "epidemic", "contacts": "ring"}
NAMES = ["run", "strategy"]


def assert_same(one, other, tolerance=0.0, tables=("accuracy", "communication", "devices")):
    """But for their names. Times, steps and bytes are always equal."""
    for name in tables:
        left, right = (
            each.table(name).drop(columns=NAMES, errors="ignore") for each in (one, other)
        )
        scores = [
            c for c in left if c in ("loss", "consensus_distance") or tolerance and is_score(c)
        ]
        assert left.drop(columns=scores).equals(right.drop(columns=scores)), name
        for column in {"loss", "consensus_distance"} & set(scores):
            pd.testing.assert_series_equal(left[column], right[column], rtol=tolerance, atol=0)


def is_score(column):
    return any(word in column for word in ("accuracy", "f1", "auc"))
