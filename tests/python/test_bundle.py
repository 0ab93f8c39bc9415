"""A bundle runs in another folder on nothing but its PyTorch, and so does its GPU check."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from conftest import ROOT, rows


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a bundle")
    archive = folder / "made/starling.tar.gz"
    subprocess.run(
        [ROOT / "tools/bundle", "--out", archive],
        env={**os.environ, "PYTHON": sys.executable},
        check=True,
    )
    assert archive.stat().st_size <= 45 * 2**20
    shutil.unpack_archive(archive, folder / "unpacked", filter="data")
    (root,) = (folder / "unpacked").iterdir()
    return root


def call(program, *arguments, folder, **settings):
    """With no compiler on its path, and with a home that has no cached data."""
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "PYTHON": sys.executable}
    return subprocess.run(
        [program, *map(str, arguments)],
        cwd=folder,
        env=environment | settings,
        capture_output=True,
        text=True,
        check=False,
    )


def test_it_gives_the_results_of_the_checkout(bundle, starling, tmp_path):
    config = bundle / "share/starling/configs/fedavg.yaml"
    brief = ("--set", "data={name: synthetic}", "--set", "stop.rounds=2")
    (tmp_path / "link").symlink_to(bundle / "bin/starling")
    done = call(tmp_path / "link", "run", config, *brief, "--out", "bundled", folder=tmp_path)
    assert done.returncode == 0, done.stderr
    starling("run", config, *brief, "--out", "built")
    assert rows(tmp_path / "bundled/summary.csv") == rows(tmp_path / "built/summary.csv")


def test_it_loads_nothing_from_the_toolchain(bundle, tmp_path):
    done = call(bundle / "bin/starling", "--version", folder=tmp_path, LD_DEBUG="libs")
    loaded = [line for line in done.stderr.splitlines() if "calling init" in line]
    assert any(f"{bundle}/" in line and "libyaml-cpp" in line for line in loaded)
    assert not [line for line in loaded if os.environ["CMAKE_PREFIX_PATH"] in line]
    assert "yaml-cpp" in (bundle / "share/starling/licenses/packages.txt").read_text()


@pytest.mark.parametrize("program", ["starling", "gpu-check"])
def test_another_pytorch_is_named(bundle, tmp_path, program):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").touch()
    (tmp_path / "torch/version.py").write_text("__version__ = '2.3.1+cu118'")
    done = call(bundle / "bin" / program, "--help", folder=tmp_path, PYTHONPATH=str(tmp_path))
    assert done.returncode == 2
    assert "2.3.1+cu118" in done.stderr and torch.__version__ in done.stderr

    done = call(bundle / "bin" / program, "--help", folder=tmp_path, PYTHON="no-such-python")
    assert done.returncode == 2 and "set PYTHON" in done.stderr


def test_the_gpu_check_passes_on_the_cpu(bundle, tmp_path):
    brief = ("--clients", 4, "--crowd-time", "3s")
    done = call(bundle / "bin/gpu-check", "--device", "cpu", *brief, folder=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads((tmp_path / "gpu-check.json").read_text())
    assert report["passed"] and "generated" in report["timed_data"]
    timings = {each["name"]: each for each in report["timings"]}
    for job in ("uneven", "uneven with LeNet"):
        loop, mapped = (
            timings[f"{job}, {way}"] for way in ("plain PyTorch loop", "torch.func.vmap")
        )
        assert mapped["loss"] == pytest.approx(loop["loss"], abs=1e-3)
        assert timings[f"{job}, Starling batched"]["steps_per_pass"] > 1
        assert report["speedups"][f"{job}, Starling batched"] > 0


def test_one_failed_check_does_not_hide_the_rest(bundle, tmp_path):
    """This Starling crashes on one model, trains another wrongly, and is never timed."""
    faulty = tmp_path / "faulty"
    faulty.write_text(f"""#!/bin/bash
case "$*" in
  *.yaml*data.name=idx*) exit 3 ;;
  *deepconvlstm*) echo "an illegal memory access" >&2; exit 1 ;;
  *model=lenet*runtime.batch=true*) set -- "$@" --set train.lr=0.1001 ;;
esac
exec "{bundle}/bin/starling" "$@"
""")
    faulty.chmod(0o755)
    script = bundle / "share/starling/tools/benchmarks/gpu_check.py"
    done = call(sys.executable, "-B", script, faulty, "--device", "cpu", folder=tmp_path)
    assert done.returncode == 1
    report = json.loads((tmp_path / "gpu-check.json").read_text())
    failed = {each["name"]: each for each in report["checks"] if not each["passed"]}
    assert list(failed) == ["convolutional", "LSTM"] and not report["passed"]
    assert "illegal memory access" in failed["LSTM"]["error"]
    assert failed["convolutional"]["largest_gap"] > 1e-9
    assert report["checks"][-1]["name"] == "repeatability"
