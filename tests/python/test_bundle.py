"""A bundle runs in another folder on nothing but its PyTorch, and so does its GPU check.

STARLING_BUNDLE_PYTHON may name another Python, whose PyTorch is then the one that is built against.
"""

import json
import os
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT, rows, sample

PYTHON = os.environ.get("STARLING_BUNDLE_PYTHON", sys.executable)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a bundle")
    archive = folder / "made/starling.tar.gz"
    subprocess.run(
        [ROOT / "tools/bundle", "--out", archive],
        env={**os.environ, "PYTHON": PYTHON},
        check=True,
    )
    assert archive.stat().st_size <= 45 * 2**20
    shutil.unpack_archive(archive, folder / "unpacked", filter="data")
    (root,) = (folder / "unpacked").iterdir()
    return root


def call(program, *arguments, folder, **settings):
    """With no compiler on its path, and with a home that has no cached data."""
    commands = folder / "commands"
    if not commands.exists():
        commands.mkdir()
        for name in ("bash", "dirname", "readlink"):
            (commands / name).symlink_to(shutil.which(name))
    environment = {"PATH": str(commands), "HOME": str(folder), "PYTHON": PYTHON}
    return subprocess.run(
        [program, *map(str, arguments)],
        cwd=folder,
        env=environment | settings,
        capture_output=True,
        text=True,
        check=False,
    )


def run_on_real_data(bundle, starling, config, *settings):
    config = bundle / "share/starling/configs" / config
    options = [word for setting in settings for word in ("--set", setting)]
    starling("check", config, *options)  # It fetches the data.
    program = starling.folder / "link"
    program.symlink_to(bundle / "bin/starling")
    caches = {
        name: os.environ.get(name, "") for name in ("HOME", "STARLING_CACHE", "XDG_CACHE_HOME")
    }
    done = call(program, "run", config, *options, "--out", "out", folder=starling.folder, **caches)
    assert done.returncode == 0, done.stderr
    return rows(starling.folder / "out/summary.csv")[0]


# docs/validation.md says where the expected figures come from.
def test_it_runs_fedavg(bundle, starling):
    summary = run_on_real_data(bundle, starling, "fedavg.yaml")
    assert summary["steps"] == "12000" and 0.795 <= float(summary["accuracy"]) <= 0.83


def test_it_runs_droppcl(bundle, starling):
    summary = run_on_real_data(
        bundle,
        starling,
        "droppcl-trace.yaml",
        "strategy=DROppCL",
        "contacts={kind: trace, merge: false, when_busy: skip, hold: contact}",
        f"contacts.path={sample('traces/hyccups_v4.csv')}",
        "evaluate.every=null",
    )
    assert summary["steps"] == "5091" and float(summary["accuracy"]) == pytest.approx(
        0.504, abs=0.04
    )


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
    ask = [PYTHON, "-c", "import torch; print(torch.__version__, end='')"]
    assert "2.3.1+cu118" in done.stderr and subprocess.check_output(ask, text=True) in done.stderr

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
    done = call(PYTHON, "-B", script, faulty, "--device", "cpu", folder=tmp_path)
    assert done.returncode == 1
    report = json.loads((tmp_path / "gpu-check.json").read_text())
    failed = {each["name"]: each for each in report["checks"] if not each["passed"]}
    assert list(failed) == ["convolutional", "LSTM"] and not report["passed"]
    assert "illegal memory access" in failed["LSTM"]["error"]
    assert failed["convolutional"]["largest_gap"] > 1e-9
    assert report["checks"][-1]["name"] == "repeatability"
