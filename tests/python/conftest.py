import csv
import os
import shutil
import subprocess
import time
from pathlib import Path

import mpi_jobs
import pytest
import yaml

ROOT = Path(__file__).resolve().parents[2]
RELEASES = sorted((ROOT / "tests/release").glob("*/"))
PROGRAM = os.environ["STARLING_PROGRAM"]
GPU = os.environ.get("STARLING_TEST_CARD")
# Runs take a GPU if they see one, and a test should not depend on its machine unless it is asked to.
if not GPU:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


NO_TOOL_IS_MISSING = ("STARLING_TEST_CARD", "STARLING_SAMPLES", "one core")
"""Words of the reasons for a skip that no installation can cure."""


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Where the tools are required, a test that lacks one fails."""
    report = yield
    is_required = "STARLING_REQUIRE_TOOLS" in os.environ
    if (
        report.skipped
        and is_required
        and not any(w in str(report.longrepr) for w in NO_TOOL_IS_MISSING)
    ):
        report.outcome = "failed"
    return report


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def rows(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def tables(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.csv")}


def sample(name):
    if "STARLING_SAMPLES" not in os.environ:
        pytest.skip("STARLING_SAMPLES does not name the sample files")
    return Path(os.environ["STARLING_SAMPLES"]) / name


def packages():
    """The folder with those of tools/setup/oracles.txt."""
    if "STARLING_PACKAGES" not in os.environ:
        pytest.skip("STARLING_PACKAGES does not name a folder with the packages of oracles.txt")
    return os.environ["STARLING_PACKAGES"]


class Starling:
    """The program, in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, status=0, launcher=(), **options):
        command = [*launcher, PROGRAM, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, check=False, **options
        )
        assert done.returncode == status, done.stderr
        return done

    def config(self, **keys):
        (self.folder / "test.yaml").write_text(yaml.safe_dump(keys, sort_keys=False))
        return "test.yaml"

    def run(self, **keys):
        """Gives the last row of the summary."""
        self("run", self.config(**keys), "--out", "out", "--force", "--no-report")
        return rows(self.folder / "out/summary.csv")[-1]

    def saved(self, name):
        (path,) = self.folder.glob(f"out/runs/*/models/{name}.safetensors")
        return path


@pytest.fixture
def starling(tmp_path):
    return Starling(tmp_path)


@pytest.fixture
def program(tmp_path, monkeypatch):
    """The same, for the tests of the package, which also work in its folder."""
    monkeypatch.chdir(tmp_path)
    return Starling(tmp_path)


@pytest.fixture
def mpirun(starling):
    """Gives the words that start so many ranks."""
    if shutil.which("mpirun") is None or "mpi      none" in starling("info").stdout:
        pytest.skip("there is no MPI")
    if subprocess.run([*mpi_jobs.LOOPBACK_ONLY, "true"], check=False).returncode != 0:
        pytest.skip("a network namespace cannot be made here")
    return mpi_jobs.mpirun
