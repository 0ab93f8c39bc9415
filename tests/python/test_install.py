"""The packaged program runs outside the checkout, and each release's example builds against it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import PROGRAM, RELEASES, ROOT, rows

EXAMPLE = ROOT / "docs/example"


def sources_in(folder):
    """Equal sources are compiled only once."""
    return frozenset((path.name, path.read_bytes()) for path in folder.iterdir())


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

    def build_example(source, folder):
        paths = f"-DCMAKE_PREFIX_PATH={prefix};{libraries}", f"-DCMAKE_BUILD_RPATH={libraries}/lib"
        call("cmake", "-S", source, "-B", folder, "-G", "Ninja", *paths)
        call("cmake", "--build", folder)
        return f"{folder}/libcautious.so"

    plugins = {sources_in(EXAMPLE): build_example(EXAMPLE, "example")}
    for release in RELEASES:
        sources = sources_in(release / "example")
        if sources not in plugins:
            plugins[sources] = build_example(release / "example", release.name)
        config = release / "example/cautious.yaml"
        call(installed, "run", config, "--out", "released", "--force", "--plugin", plugins[sources])
        for then, now in zip(
            rows(release / "example-summary.csv"),
            rows(tmp_path / "released/summary.csv"),
            strict=True,
        ):
            assert (now["steps"], now["bytes_sent"]) == (then["steps"], then["bytes_sent"])
            assert float(now["loss"]) == pytest.approx(float(then["loss"]), abs=1e-5)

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
