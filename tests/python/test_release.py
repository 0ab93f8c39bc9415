"""What a release stored or offered still opens and works."""

import json
import shutil
import subprocess
import sys

import pytest
import yaml
from conftest import PROGRAM, RELEASES, ROOT, rows, tables

sys.path.insert(0, str(ROOT / "tools/validation"))
from compare_builds import differences


def releases_with(part):
    having = [release for release in RELEASES if (release / part).exists()]
    return pytest.mark.parametrize("release", having, ids=lambda path: path.name)


def files_of_runs(folder):
    return {
        path.relative_to(folder): path.read_bytes()
        for path in folder.glob("runs/**/*")
        if path.is_file()
    }


def assert_opens_whole(starling, folder, stored):
    """Only the target is worked out by other rules today."""
    assert "revision 1" in starling("report", folder).stdout
    changed = differences(stored, folder)
    assert [line for line in changed if "target" not in line and "reaching" not in line] == []
    page = (folder / "report.html").read_text()
    assert all(run["run"] in page for run in rows(stored / "summary.csv"))
    assert "CHANGELOG.md" in page


@releases_with("interface.txt")
def test_its_names_keys_and_flags_remain(release):
    today = subprocess.check_output(
        [sys.executable, ROOT / "tools/validation/interface.py", PROGRAM], text=True
    )
    then, now = (
        {line.partition(" =")[0] for line in listing.splitlines()}
        for listing in ((release / "interface.txt").read_text(), today)
    )
    # The changelog says what takes its place.
    assert then - now == {"models / torchscript", "models / torchscript / path"}


@releases_with("finished")
def test_its_config_still_runs_and_gives_its_columns(starling, tmp_path, release):
    starling("run", release / "study.yaml", "--out", "out", "--no-report")
    assert {run["status"] for run in rows(tmp_path / "out/summary.csv")} == {"ok"}
    for name, table in tables(release / "finished").items():
        then, now = (
            set(each.splitlines()[0].split(b","))
            for each in (table, tables(tmp_path / "out")[name])
        )
        assert then <= now, name


@releases_with("finished")
def test_its_study_opens_whole(starling, tmp_path, release):
    out = shutil.copytree(release / "finished", tmp_path / "out")
    assert_opens_whole(starling, out, release / "finished")
    assert files_of_runs(out) == files_of_runs(release / "finished")


@releases_with("finished")
def test_resuming_keeps_its_study_apart_from_the_new_runs(starling, tmp_path, release):
    stored = release / "finished"
    out = shutil.copytree(stored, tmp_path / "out")
    run = ("run", release / "study.yaml", "--set", "sweep.seed=[0, 1, 2]", "--out")
    said = starling(*run, "out", "--resume").stderr
    assert "every run is made again" in said and "out/revision-1" in said
    starling(*run, "fresh")
    assert tables(out) == tables(tmp_path / "fresh")
    assert files_of_runs(stored).items() <= files_of_runs(out).items()
    assert tables(out / "revision-1") == tables(stored)

    said = starling(*run, "out", "--resume").stderr
    assert "already done" in said and "revision" not in said
    assert_opens_whole(starling, out / "revision-1", stored)

    starling(*run, "out", "--force")
    assert files_of_runs(out).keys() == files_of_runs(tmp_path / "fresh").keys()
    assert not (out / "revision-1").exists()


@releases_with("finished")
def test_its_runs_are_not_merged_with_new_ones(starling, tmp_path, release):
    shutil.copytree(release / "finished", tmp_path / "old")
    starling("run", release / "study.yaml", "--set", "sweep.seed=[7]", "--out", "new")
    for folders in (("old", "new"), ("new", "old")):
        said = starling("report", *folders, "--out", "both", status=2).stderr
        assert "revision 1" in said and "CHANGELOG.md" in said


def test_a_later_revision_is_kept_apart_too(starling, tmp_path):
    run = ("run", RELEASES[-1] / "study.yaml", "--out", "out", "--no-report")
    starling(*run, "--set", "seed=5")
    index = tmp_path / "out/study.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"revision": 99}))
    before = tables(tmp_path / "out")
    starling(*run, "--resume")
    assert tables(tmp_path / "out/revision-99") == before


@releases_with("finished")
@pytest.mark.parametrize("name", ["accuracy.csv", "devices.csv"])
def test_a_table_of_its_that_lost_rows_is_named(starling, tmp_path, release, name):
    shutil.copytree(release / "finished", tmp_path / "out")
    table = min(tmp_path.glob(f"out/runs/*/{name}"))
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-1]))
    assert name in starling("report", "out", status=2).stderr


@releases_with("unfinished")
def test_its_unfinished_run_is_kept_and_made_anew(starling, tmp_path, release):
    out = shutil.copytree(release / "unfinished", tmp_path / "out")
    run = ("run", release / "study.yaml", "--no-report", "--out")
    assert "revision 1" in starling(*run, "out", "--resume").stderr
    starling(*run, "fresh")
    assert tables(out) == tables(tmp_path / "fresh")
    assert files_of_runs(release / "unfinished").items() <= files_of_runs(out).items()


@releases_with("finished")
def test_its_saved_model_scores_as_it_did(starling, tmp_path, release):
    saved = min(release.glob("finished/runs/fedavg-*/models/server.safetensors"))
    then = rows(saved.parents[1] / "summary.csv")[0]
    config = yaml.safe_load((release / "study.yaml").read_text())
    del config["sweep"]
    model = yaml.safe_load((saved.parents[1] / "config.yaml").read_text())["model"]
    config["model"] = model | {"init": str(saved)}
    starling.run(**config, strategy="fedavg", seed=int(then["seed"]))
    now = rows(tmp_path / "out/accuracy.csv")[0]
    assert float(now["loss"]) == pytest.approx(float(then["loss"]), abs=1e-12)


def test_comparing_two_builds_names_what_differs(tmp_path):
    hungrier = tmp_path / "hungrier"
    hungrier.write_text(f'#!/bin/sh\nexec "{PROGRAM}" "$@" --set devices.compute_watts=2W\n')
    hungrier.chmod(0o755)
    script = ROOT / "tools/validation/compare_builds.py"
    for other, status, said in ((PROGRAM, 0, "the same"), (hungrier, 1, "compute_j")):
        done = subprocess.run(
            [sys.executable, script, other, PROGRAM, RELEASES[0] / "study.yaml"],
            capture_output=True,
            text=True,
            check=False,
        )
        assert (done.returncode, said in done.stdout) == (status, True), done.stdout
