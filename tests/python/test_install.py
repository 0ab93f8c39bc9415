"""The packaged program runs outside the checkout, and the example builds against it both ways."""

import os
import shutil
import subprocess
from pathlib import Path

from conftest import PROGRAM, ROOT, rows

EXAMPLE = ROOT / "docs/example"


def test_the_archive_and_the_example(starling, tmp_path):
    def call(*command):
        subprocess.run(list(map(str, command)), cwd=tmp_path, check=True)

    call("cpack", "--config", Path(PROGRAM).parent / "CPackConfig.cmake", "-B", tmp_path)
    shutil.unpack_archive(
        next(tmp_path.glob("starling-*.tar.gz")), tmp_path / "unpacked", filter="data"
    )
    (prefix,) = (tmp_path / "unpacked").iterdir()
    installed = prefix / "bin/starling"
    call(
        installed,
        "run",
        prefix / "share/starling/configs/quickstart.yaml",
        "--set",
        "stop.time=1min",
        "--quiet",
    )
    assert len(rows(tmp_path / "results/quickstart/comparison.csv")) == 4

    libraries = os.environ["CMAKE_PREFIX_PATH"]
    call(
        "cmake",
        "-S",
        EXAMPLE,
        "-B",
        "example",
        "-G",
        "Ninja",
        f"-DCMAKE_PREFIX_PATH={prefix};{libraries}",
        f"-DCMAKE_BUILD_RPATH={libraries}/lib",
    )
    call("cmake", "--build", "example")
    mpi = starling("info").stdout.splitlines()[-1]
    for program in (installed, tmp_path / "example/my_starling"):
        assert mpi in subprocess.check_output([program, "info"], text=True)
    config = EXAMPLE / "cautious.yaml"
    call("example/my_starling", "run", config, "--out", "linked")
    call(
        installed,
        "run",
        config,
        "--out",
        "loaded",
        "--plugin",
        "example/libcautious.so",
        "--threads",
        3,
    )
    linked, loaded = (rows(tmp_path / name / "summary.csv") for name in ("linked", "loaded"))
    assert [row["loss"] for row in linked] == [row["loss"] for row in loaded]
    gossip, tight, loose = (float(row["loss"]) for row in linked)
    assert abs(loose - gossip) < 1e-4 < abs(tight - gossip)
    assert "cautious" in starling("list", "strategies", "--plugin", "example/libcautious.so").stdout

    build = starling("info").stdout.split()[1].rstrip(",").encode()
    library = (tmp_path / "example/libcautious.so").read_bytes()
    (tmp_path / "other.so").write_bytes(library.replace(build, b"9" * len(build)))
    assert "build it again" in starling("run", config, "--plugin", "other.so", status=2).stderr
