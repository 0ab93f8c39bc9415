"""What a release stored or offered still opens and works."""

import shutil
import subprocess
import sys

import pytest
import yaml
from conftest import PROGRAM, RELEASES, ROOT, rows

sys.path.insert(0, str(ROOT / "tools/releases"))
from compare_builds import differences

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def files_of_runs(folder):
    return {
        path.relative_to(folder): path.read_bytes()
        for path in folder.glob("runs/**/*")
        if path.is_file()
    }


def test_its_names_keys_defaults_and_flags_remain(release):
    today = subprocess.check_output(
        [sys.executable, ROOT / "tools/releases/interface.py", PROGRAM], text=True
    )
    assert set((release / "interface.txt").read_text().splitlines()) <= set(today.splitlines())


def test_its_config_gives_the_same_runs_columns_and_numbers(starling, tmp_path, release):
    starling("run", release / "study.yaml", "--out", "out", "--no-report")
    assert differences(release / "finished", tmp_path / "out", tolerance=1e-9) == []


def test_report_and_resume_keep_its_results_whole(starling, tmp_path, release):
    stored = release / "finished"
    shutil.copytree(stored, tmp_path / "out")
    starling("report", "out")
    assert "DROppCL" in (tmp_path / "out/report.html").read_text()
    assert differences(stored, tmp_path / "out") == []

    said = starling("run", release / "study.yaml", "--out", "out", "--resume").stderr
    assert "kept, though they are from another build" in said
    assert differences(stored, tmp_path / "out") == []
    assert files_of_runs(tmp_path / "out") == files_of_runs(stored)

    starling(
        "run", release / "study.yaml", "--out", "out", "--resume", "--set", "sweep.seed=[0, 1]"
    )
    assert len(rows(tmp_path / "out/summary.csv")) == 6
    assert files_of_runs(stored).items() <= files_of_runs(tmp_path / "out").items()


@pytest.mark.parametrize("name", ["accuracy.csv", "devices.csv", "transfers.csv"])
def test_a_table_of_its_that_lost_rows_is_named_and_made_again(starling, tmp_path, release, name):
    shutil.copytree(release / "finished", tmp_path / "out")
    (table,) = tmp_path.glob(f"out/runs/d-psgd-*/{name}")
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-1]))
    assert name in starling("report", "out", status=2).stderr
    assert name in starling("run", release / "study.yaml", "--out", "out", "--resume").stderr
    assert differences(release / "finished", tmp_path / "out", tolerance=1e-9) == []


def test_its_unfinished_run_is_redone_with_a_message(starling, tmp_path, release):
    shutil.copytree(release / "unfinished", tmp_path / "out")
    said = starling("run", release / "study.yaml", "--out", "out", "--resume", "--no-report").stderr
    assert "checkpoint" in said
    assert "another build" in said
    assert differences(release / "finished", tmp_path / "out", tolerance=1e-9) == []


def test_its_saved_model_scores_as_it_did(starling, tmp_path, release):
    (saved,) = release.glob("finished/runs/fedavg-*/models/server.safetensors")
    config = yaml.safe_load((release / "study.yaml").read_text())
    del config["sweep"]
    config["model"]["init"] = str(saved)
    starling.run(**config, strategy="fedavg")
    then = rows(saved.parents[1] / "summary.csv")[0]
    now = rows(tmp_path / "out/accuracy.csv")[0]
    assert float(now["loss"]) == pytest.approx(float(then["loss"]), abs=1e-12)


def test_comparing_two_builds_names_what_differs(tmp_path, release):
    hungrier = tmp_path / "hungrier"
    hungrier.write_text(f'#!/bin/sh\nexec "{PROGRAM}" "$@" --set devices.compute_watts=2W\n')
    hungrier.chmod(0o755)
    script = ROOT / "tools/releases/compare_builds.py"
    for other, status, said in ((PROGRAM, 0, "the same"), (hungrier, 1, "compute_j")):
        done = subprocess.run(
            [sys.executable, script, other, PROGRAM, release / "study.yaml"],
            capture_output=True,
            text=True,
            check=False,
        )
        assert (done.returncode, said in done.stdout) == (status, True), done.stdout
