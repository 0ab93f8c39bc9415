"""The timeline and the TensorBoard file, against the tables of the same run."""

import importlib
import json
import os
import subprocess
import sys
from collections import Counter, defaultdict
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from conftest import PROGRAM, packages, rows

VIEWS = {"transfers": True, "contacts": True, "timeline": True, "tensorboard": True}
DATA = {"name": "synthetic", "examples": 200, "test_examples": 50, "validation": 0.1}
WALKERS = {
    "data": DATA,
    "model": "logistic",
    "strategy": "gossip",
    "devices": {"count": 6, "step_time": "100ms"},
    "contacts": {"kind": "levy-walk", "area": ["80m", "60m"], "range": "30m"},
    "network": {"bandwidth": "2kbps", "latency": "10ms", "loss": 0.2},
    "evaluate": {"every": "20s"},
    "stop": {"time": "3min"},
    "output": VIEWS,
}
FEDERATED = WALKERS | {
    "strategy": "fedavg",
    "contacts": "star",
    "devices": {"count": 6, "step_time": {"uniform": ["10ms", "1s"]}},
    "evaluate": {"every_rounds": 1, "groups": {"first": [0, 1]}},
    "stop": {"rounds": 4},
}
EVENT_FILE = "events.out.tfevents.0.starling"


def run_folder(out):
    (folder,) = out.glob("runs/*")
    return folder


def microseconds(seconds):
    return int(Decimal(seconds) * 1_000_000)


def timeline(out):
    """Gives the spans and the counters, each with the names of its process and its thread."""
    events = json.loads((run_folder(out) / "timeline.json").read_text())["traceEvents"]
    names = {
        (event["pid"], event.get("tid")): event["args"]["name"].removeprefix("device ")
        for event in events
        if event["name"] in ("process_name", "thread_name")
    }
    for event in events:
        event["device"] = names[event["pid"], None]
        event["thread"] = names[event["pid"], event.get("tid")]
    return ([event for event in events if event["ph"] == phase] for phase in "XC")


def spans_of(spans, thread, *details):
    return Counter(
        (span["device"], span["ts"], span["ts"] + span["dur"], *map(span["args"].get, details))
        for span in spans
        if span["thread"] == thread
    )


def spans_in(table, device, *columns):
    return Counter(
        (row[device], microseconds(row["start_s"]), microseconds(row["end_s"]))
        + tuple(int(row[name]) if row[name].isdigit() else row[name] for name in columns)
        for row in table
    )


@pytest.mark.parametrize(
    "config",
    [WALKERS, WALKERS | {"strategy": "b-gossip"}, FEDERATED, FEDERATED | {"network": {}}],
    ids=["gossip", "broadcasts", "federated", "instant links"],
)
def test_the_timeline_has_each_transfer_step_and_score(starling, tmp_path, config):
    starling.run(**config)
    spans, counters = timeline(tmp_path / "out")
    transfers = rows(tmp_path / "out/transfers.csv")
    details = ("bytes", "length", "outcome")
    assert spans_of(spans, "sending", *details) == spans_in(transfers, "from", *details)
    sides = [side for side in rows(tmp_path / "out/contacts.csv") if side["peer"]]
    details = ("reason", "steps", "bytes_sent")
    assert sides and spans_of(spans, "contacts", *details) == spans_in(sides, "device", *details)

    devices = rows(tmp_path / "out/devices.csv")
    for device in {row["device"]: row for row in devices}.values():
        own = [span for span in spans if span["device"] == device["device"]]
        arrivals = [span["args"] for span in own if span["thread"] == "receiving"]
        received = sum(it["length"] for it in arrivals if it["outcome"] == "delivered")
        assert received == int(device["bytes_received"])
        if config is WALKERS:
            computing = sum(span["dur"] for span in own if span["thread"] == "computing")
            assert computing == 100_000 * int(device["steps"]) > 0

    means = [row | {"device": "run"} for row in rows(tmp_path / "out/accuracy.csv")]
    assert Counter(
        (it["device"], it["ts"], it["args"]["value"]) for it in counters if it["name"] == "accuracy"
    ) == Counter(
        (row["device"], microseconds(row["time_s"]), float(row["accuracy"]))
        for row in devices + means
        if row["accuracy"]
    )

    threads = defaultdict(list)
    for span in spans:
        threads[span["tid"]].append((span["ts"], span["ts"] + span["dur"], span["pid"]))
    for thread in threads.values():
        for (_, end, process), (start, _, next_process) in pairwise(sorted(thread)):
            assert end <= start and process == next_process


def test_a_server_gets_as_many_threads_as_it_has_messages_at_once(starling, tmp_path):
    starling.run(**FEDERATED)
    spans, _ = timeline(tmp_path / "out")
    sent = [span for span in spans if (span["device"], span["thread"]) == ("server", "sending")]
    assert (len(sent), len({span["tid"] for span in sent})) == (24, 6)


@pytest.fixture
def scalars(monkeypatch):
    """Reads the only run of a folder with TensorBoard's own reader."""
    monkeypatch.syspath_prepend(packages())
    events = importlib.import_module("tensorboard.backend.event_processing.event_accumulator")

    def read(out):
        run = events.EventAccumulator(str(run_folder(out)), size_guidance={"scalars": 0}).Reload()
        return {
            tag: [(point.step, point.wall_time, point.value) for point in run.Scalars(tag)]
            for tag in run.Tags()["scalars"]
        }

    return read


def points(table, column):
    return [
        (step, pytest.approx(float(row["time_s"]), rel=1e-15), np.float32(float(row[column])))
        for step, row in enumerate(table)
        if row[column]
    ]


def test_tensorboard_reads_the_numbers_of_the_tables(starling, tmp_path, scalars):
    starling.run(**FEDERATED)
    read = scalars(tmp_path / "out")
    accuracy, traffic, groups = (
        rows(run_folder(tmp_path / "out") / f"{name}.csv")
        for name in ("accuracy", "communication", "groups")
    )
    progress = {"time_s", "round", "steps"}
    expected = {f"progress/{column}": points(accuracy, column) for column in progress}
    expected |= {f"traffic/{name}": points(traffic, name) for name in traffic[0].keys() - progress}
    for column in accuracy[0].keys() - progress - {"bytes_sent"}:
        expected[f"scores/{column}"] = points(accuracy, column)
    expected["groups/first/accuracy"] = points(groups, "accuracy")
    assert read == {tag: series for tag, series in expected.items() if series}
    assert len(read["scores/val_accuracy"]) == 5


LOGGING = """
import starling

@starling.strategy("logging")
class Logging(starling.Device):
    async def on_contact(self, contact):
        before = self.model
        await self.train(steps=1)
        self.log_metric("moved", starling.squared_distance(before, self.model))

starling.run("test.yaml", out="out")
"""


def test_tensorboard_reads_what_a_strategy_logs(starling, tmp_path, scalars):
    package = Path(PROGRAM).parent / "python"
    if not list(package.glob("starling/_core*.so")):
        pytest.skip("the Python package is not built")
    starling.config(**WALKERS | {"strategy": "logging"})
    environment = os.environ | {"PYTHONPATH": str(package)}
    subprocess.run([sys.executable, "-B", "-c", LOGGING], cwd=tmp_path, env=environment, check=True)
    logged = defaultdict(list)
    for row in rows(tmp_path / "out/metrics.csv"):
        logged[f"metrics/moved/{row['device']}"].append(row)
    read = scalars(tmp_path / "out")
    assert len(logged) == 6
    for tag, table in logged.items():
        assert read[tag] == points(table, "value")


def views(folder):
    names = ("timeline.json", EVENT_FILE, "replay.json.gz")
    assert not list(folder.glob("*.partial"))
    return {name: (folder / name).read_bytes() for name in names if (folder / name).exists()}


def test_the_files_are_the_same_on_any_threads_and_after_resuming(starling, tmp_path):
    run = ("run", starling.config(**WALKERS), "--no-report", "--out")
    starling(*run, "one", "--set", "runtime.threads=1")
    starling(*run, "four", "--set", "runtime.threads=4")
    starling(*run, "resumed", "--set", "stop.time=70s")
    starling(*run, "resumed", "--resume")
    whole = run_folder(tmp_path / "one")
    resumed = tmp_path / "resumed/runs" / whole.name
    assert json.loads((resumed / "manifest.json").read_text())["resumed"]
    assert len(views(whole)) == 3
    assert views(whole) == views(run_folder(tmp_path / "four")) == views(resumed)


def test_the_files_of_a_run_that_diverges_end_where_its_tables_do(starling, tmp_path):
    config = starling.config(**WALKERS | {"model": "2nn", "network": {}, "train": {"lr": 1e30}})
    for threads in (1, 4):
        starling("run", config, "--no-report", "--out", threads, f"--set=runtime.threads={threads}")
    assert rows(tmp_path / "4/summary.csv")[0]["status"] == "diverged"
    assert views(run_folder(tmp_path / "1")) == views(run_folder(tmp_path / "4"))
    spans, _ = timeline(tmp_path / "4")
    transfers = rows(tmp_path / "4/transfers.csv")
    assert transfers and spans_of(spans, "sending") == spans_in(transfers, "from")
    assert spans_of(spans, "contacts") == spans_in(rows(tmp_path / "4/contacts.csv"), "device")


def test_neither_is_written_unless_it_is_asked_for(starling, tmp_path):
    starling.run(**WALKERS | {"output": {}})
    assert list(views(run_folder(tmp_path / "out"))) == ["replay.json.gz"]
