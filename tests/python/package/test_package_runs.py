"""Running, sweeping, resuming and loading from Python."""

import html
import json
import os
import pty
import re
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT, rows, tables
from package_worlds import FEDERATED, WALKING

import starling

pytestmark = pytest.mark.usefixtures("program")

SWEEP = FEDERATED | {"sweep": {"train.lr": [0.1, 0.01], "seed": [0, 1]}}


@pytest.mark.parametrize("config", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda c: c.stem)
def test_every_config_is_checked_as_on_the_command_line(program, config):
    # The estimate of memory includes a measurement of the process.
    ours, theirs = (
        re.split(r"(?<=about )([\d.]+)(?= [MG]iB of memory)", said)
        for said in (starling.check(config), program("check", config).stdout)
    )
    assert ours[::2] == theirs[::2]
    assert list(map(float, ours[1::2])) == pytest.approx(list(map(float, theirs[1::2])), rel=0.1)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("fedavg", {"stop.rounds": 2, "train.lr": 0.1, "output.transfers": True}),
        ("quickstart", {"stop.time": "5min", "sweep.seed": [0], "evaluate.examples": 100}),
        ("regression", {"stop.rounds": 3}),
    ],
)
def test_a_config_gives_the_command_lines_files(program, name, changes):
    config = ROOT / f"configs/{name}.yaml"
    options = [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]
    printed = program("run", config, *options, "--out", "out").stdout
    results = starling.run(config, set=changes, threads=2)
    assert tables(results.path) == tables("out") and repr(results).startswith(printed)
    assert results.report.html == Path("out/report.html").read_text()


def test_a_dict_gives_what_its_file_does(program):
    program("run", program.config(**SWEEP), "--out", "out")
    sweep = {"train.lr": np.float32([0.1, 0.01]), "seed": torch.arange(2).numpy()}
    assert tables(starling.run(SWEEP | {"sweep": sweep}).path) == tables("out")


def test_results_are_dataframes_with_the_files_exact_numbers():
    results = starling.run(SWEEP, set={"output.models": True}, out=Path("out"))
    for name in ("summary", "accuracy", "communication", "devices", "comparison"):
        assert len(getattr(results, name)) == len(rows(f"out/{name}.csv")) > 1
    assert list(results.accuracy.loss) == [float(row["loss"]) for row in rows("out/accuracy.csv")]
    assert starling.load("out").summary.equals(results.summary)
    assert html.escape(results.report.html) in results._repr_html_()

    run = results.summary.run[1]
    assert list(results.state_dict("server", run)) == list(results.state_dict(run=run))
    assert list(results.state_dict(run=run)) == ["0.weight", "0.bias"]
    torch.nn.Sequential(torch.nn.Linear(8, 3)).load_state_dict(results.state_dict(run=run))
    with pytest.raises(starling.ConfigError, match=f"run must be one of .*{run}"):
        results.state_dict()
    with pytest.raises(starling.ConfigError, match="device must be one of server"):
        results.state_dict(0, run)
    with pytest.raises(FileNotFoundError, match="no transfers.csv"):
        results.table("transfers")


def test_results_never_show_a_later_run_in_their_folder():
    config = FEDERATED | {"output": {"models": True}}
    first = starling.run(config, out="out")
    second = starling.run(config, set={"stop.rounds": 2}, out="out", force=True)
    assert (first.summary.rounds[0], second.summary.rounds[0]) == (4, 2)
    with pytest.raises(FileNotFoundError, match="replaced"):
        first.state_dict()


def test_without_out_each_call_gets_a_new_folder_and_resume_takes_the_last():
    paths = [starling.run(FEDERATED, set={"seed": seed}).path.name for seed in range(3)]
    assert paths == ["study", "study-2", "study-3"]
    assert starling.run(FEDERATED, set={"seed": 2}, resume=True).path.name == "study-3"
    with pytest.raises(starling.ConfigError, match="already holds results"):
        starling.run(FEDERATED, out="results/study")


def test_resume_adds_only_what_is_new_and_shards_merge():
    whole = starling.run(SWEEP)
    starling.run(SWEEP, set={"sweep.seed": [0]}, out="out")
    kept = {path: path.read_bytes() for path in Path("out").glob("runs/*/manifest.json")}
    assert tables(starling.run(SWEEP, out="out", resume=True).path) == tables(whole.path)
    assert len(kept) == 2 and all(path.read_bytes() == kept[path] for path in kept)

    for index in (0, 1):
        assert len(starling.run(SWEEP | {"name": "parts"}, shard=(index, 2)).summary) == 2
    with pytest.raises(starling.ConfigError, match="starling.report"):
        starling.load("results/parts")
    assert tables(starling.report("results/parts").path) == tables(whole.path)


def test_only_and_facet_give_the_command_lines_report(program):
    whole = starling.run(SWEEP, out="out")
    assert list(whole.differences["versus_train.lr"]) == [0.1, 0.1]
    program("report", "out", "--out", "typed", "--only", "train.lr=0.01", "--facet", "train.lr")
    for only in ({"train.lr": 0.01}, {"train.lr": [0.01]}, ["train.lr=0.01"], "train.lr=0.01"):
        part = starling.report("out", only=only, facet="train.lr")
        assert part.report.html == Path("typed/report.html").read_text() != whole.report.html
        assert part.comparison.equals(whole.comparison)
    with pytest.raises(starling.ConfigError, match="choose from 0.1, 0.01"):
        starling.report("out", only={"train.lr": 3})


def test_it_opens_what_a_release_stored():
    folder = ROOT / "tests/release/0.1.0/finished"
    results = starling.load(folder)
    assert list(results.summary.run) == [row["run"] for row in rows(folder / "summary.csv")]
    assert results.state_dict("server", "fedavg-fff962eb76")


@pytest.mark.parametrize(
    "content",
    ["strategy: gosip", "train: {lr: fast}", "a: [", "", "data: {format: csv, path: é.csv}"],
)
def test_bad_input_raises_the_command_lines_message(program, content):
    Path("bad.yaml").write_text(content)
    with pytest.raises(starling.ConfigError) as caught:
        starling.run("bad.yaml")
    assert f"error: {caught.value}\n" == program("run", "bad.yaml", status=2).stderr
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"set": {"train.rate": 1}}, "train has no key 'rate'"),
        ({"set": {"train.lr": float("nan")}}, "train.lr"),
        ({"set": {"data.train": (torch.ones(2, 2), torch.ones(2))}}, "cannot be set alone"),
        ({"set": {"train": object()}}, "train is object"),
        ({"threads": 0}, "from 1 to 1024"),
        ({"device": "gpu"}, "auto, cpu, cuda"),
        ({"shard": (3, 2)}, "shard must be"),
        ({"resume": True, "force": True}, "resume keeps"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(starling.ConfigError, match=cause):
        starling.run(FEDERATED, **arguments)


def test_warnings_go_to_the_log_of_every_call(caplog, capfd):
    for _ in range(2):
        unlike = {"model": "2nn", "devices.size": {"cycle": [1, 2]}}
        starling.run(WALKING, set=unlike, device=torch.device("cpu"))
    assert [r.name for r in caplog.records if "decline peers" in r.message] == 2 * ["starling"]
    assert capfd.readouterr() == ("", "")


def test_a_terminal_gets_a_progress_bar():
    config = WALKING | {"stop": {"time": "100h"}, "evaluate": {}}
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    script = f"import starling; starling.run({json.dumps(config)})"
    subprocess.run([sys.executable, "-B", "-c", script], stderr=terminal, check=True)
    shown = os.read(screen, 1 << 16).decode()
    assert "100% of 1 run" in shown and shown.count("% of 1 run") > 1
