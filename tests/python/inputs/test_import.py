import json

import pytest
import yaml
from conftest import rows, sample

STAND_IN = [
    "--set",
    "data.name=fashion-mnist",
    "--set",
    "evaluate={per_label: 10}",
    "--set",
    "stop.time=5min",
]


def imported(starling, name):
    done = starling("import", sample(f"swarm-configs/{name}.json"))
    return yaml.safe_load(done.stdout), done


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("controlled_dropout", 3),
        ("controlled_droppcl", 5),
        ("controlled_opportunistic", 4),
        ("droppcl_hyccups", 4),
        ("oppcl_levy", 4),
    ],
)
def test_each_sample_runs_imported_and_directly(starling, tmp_path, name, runs):
    (tmp_path / "new.yaml").write_text(imported(starling, name)[1].stdout)
    brief = [*STAND_IN, "--set", "model.pretrain=null"]
    starling("run", "new.yaml", "--out", "a", *brief)
    starling("run", sample(f"swarm-configs/{name}.json"), "--out", "b", "--dry-run", *brief)
    summary = rows(tmp_path / "a/summary.csv")
    assert [row["status"] for row in summary] == ["ok"] * runs
    assert [row["run"] for row in summary] == [
        row["run"] for row in rows(tmp_path / "b/summary.csv")
    ]
    assert any(int(row["steps"]) > 0 for row in summary)


def test_values_are_converted(starling):
    config, done = imported(starling, "controlled_droppcl")
    first = config["sweep"]["together"][0]
    assert first["strategy"] == {
        "name": "c_DROppCL Auto",
        "exchanges": 1,
        "min_size": 1,
        "lowest_size": 1,
        "min_bits": 8,
    }
    assert first["train"] == {"optimizer": "adam", "lr": 0.001, "l2": 0.001, "batch_size": "full"}
    assert config["devices"][1]["max_bits"] == {"choice": [2, 4, 8, 16, 32, 64]}
    assert (
        config["devices"][1]["count"],
        config["contacts"]["repeat"],
        config["network"]["precision"],
    ) == (20, 20, "float64")
    assert (
        "pickled weights" in done.stderr and "hyperparams/kappa was not carried over" in done.stderr
    )

    config, done = imported(starling, "controlled_opportunistic")
    greedy, _, low, replay = config["sweep"]["together"]
    assert (greedy["strategy"]["exchanges"], greedy["train"]["lr"], greedy["train"]["l2"]) == (
        3,
        1.5,
        0.01,
    )
    assert (low["strategy"]["threshold"], replay["train"]["lr"], replay["train"]["batch_size"]) == (
        0.4,
        0.01,
        50,
    )
    assert "'gradient replay (low thres.)' was left out" in done.stderr

    config, done = imported(starling, "oppcl_levy")
    assert config["model"]["pretrain"]["examples"] == 3600
    assert "read_pickle" in done.stderr and "STAND IN" in done.stdout


def test_a_trace_that_is_there_is_used(starling, tmp_path):
    original = json.loads(sample("swarm-configs/droppcl_hyccups.json").read_text())
    original["enc-exp-config"]["encounter-data-file"] = str(sample("traces/hyccups_v4.csv"))
    (tmp_path / "old.json").write_text(json.dumps(original, indent="\t"))
    starling("run", "old.json", "--dry-run", "--set", "data.name=fashion-mnist", "--out", "out")
    steps = [int(row["steps"]) for row in rows(tmp_path / "out/summary.csv")]
    assert steps == pytest.approx([1858, 4012, 1873, 5091], rel=0.01)
