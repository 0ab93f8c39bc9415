"""The packaged program runs outside the checkout, and the examples build against its headers."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import PROGRAM, ROOT, rows

EXAMPLE = ROOT / "docs/example"


def call(*command):
    subprocess.run(list(map(str, command)), check=True)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    call("cpack", "--config", Path(PROGRAM).parent / "CPackConfig.cmake", "-B", folder)
    shutil.unpack_archive(
        next(folder.glob("starling-*.tar.gz")), folder / "unpacked", filter="data"
    )
    (unpacked,) = (folder / "unpacked").iterdir()
    return unpacked


def build(source, folder, prefix, *targets):
    libraries = os.environ["CMAKE_PREFIX_PATH"]
    paths = f"-DCMAKE_PREFIX_PATH={prefix};{libraries}", f"-DCMAKE_BUILD_RPATH={libraries}/lib"
    call("cmake", "-S", source, "-B", folder, "-G", "Ninja", *paths)
    call("ninja", "-C", folder, "-j", 2, *targets)
    return folder


@pytest.fixture(scope="module")
def built(prefix, tmp_path_factory):
    return build(EXAMPLE, tmp_path_factory.mktemp("example"), prefix)


def run(program, config, out, *options):
    call(program, "run", config, "--out", out, "--quiet", *options)
    return rows(out / "summary.csv")


def test_the_archive_runs_its_configs(prefix, tmp_path):
    config = prefix / "share/starling/configs/quickstart.yaml"
    run(prefix / "bin/starling", config, tmp_path, "--set", "stop.time=1min")
    assert len(rows(tmp_path / "comparison.csv")) == 5


def test_only_public_headers_are_outside_detail(prefix):
    headers = prefix / "include/starling"
    for folder in ("sim", "models", "devices", "experiments", "tools"):
        first_lines = {path.read_text().split("\n")[0] for path in (headers / folder).rglob("*.h")}
        assert first_lines == {"// Public API."}
    assert (headers / "detail/devices/runtime/session.h").exists()


def test_the_gossip_example_is_the_same_loaded_or_linked(prefix, built, starling, tmp_path):
    installed, own = prefix / "bin/starling", built / "my_starling"
    mpi = starling("info").stdout.splitlines()[-1]
    for program in (installed, own):
        assert mpi in subprocess.check_output([program, "info"], text=True)
    config, plugin = EXAMPLE / "cautious.yaml", built / "libcautious.so"
    linked = run(own, config, tmp_path / "linked")
    loaded = run(installed, config, tmp_path / "loaded", "--plugin", plugin, "--threads", 3)
    assert [row["loss"] for row in linked] == [row["loss"] for row in loaded]
    gossip, tight, loose = (float(row["loss"]) for row in linked)
    assert abs(loose - gossip) < 1e-4 < abs(tight - gossip)
    assert "cautious" in starling("list", "strategies", "--plugin", plugin).stdout


def test_the_federated_examples(prefix, built, tmp_path):
    names = ("by_loss", "private_head", "drift")
    plugins = [word for name in names for word in ("--plugin", built / f"lib{name}.so")]
    fedavg, by_loss, private_head, drift = run(
        prefix / "bin/starling", EXAMPLE / "federated.yaml", tmp_path, *plugins
    )
    messages = 20 * 4 * 2
    assert int(fedavg["messages"]) == messages
    assert int(by_loss["messages"]) == messages + 20 * 10 * 2
    last_layer = (200 + 1) * 10 * 4
    saved = int(fedavg["payload_bytes"]) - int(private_head["payload_bytes"])
    assert saved == messages * last_layer
    assert drift["loss"] == fedavg["loss"]
    logged = rows(tmp_path / "metrics.csv")
    assert len(logged) == 20 * 4
    assert all(row["run"] == drift["run"] and float(row["value"]) > 0 for row in logged)


def test_the_examples_of_a_codec_and_an_optimizer(prefix, built, tmp_path):
    plugins = ("--plugin", built / "libblock_int8.so", "--plugin", built / "liblion.so")
    config = EXAMPLE / "codec_and_optimizer.yaml"
    whole, coded = run(prefix / "bin/starling", config, tmp_path, *plugins)
    assert float(coded["loss"]) == pytest.approx(float(whole["loss"]), rel=0.01)
    # Half of the messages are uploads, whose numbers take 1 + 4/64 bytes in place of 4.
    share = int(coded["payload_bytes"]) / int(whole["payload_bytes"])
    assert share == pytest.approx((1 + 17 / 64) / 2, rel=1e-3)


def test_the_example_of_a_test_passes(built):
    assert subprocess.check_output(built / "by_loss_test", text=True) == "passed\n"


def test_a_plugin_of_another_build_is_refused(built, starling, tmp_path):
    build_id = starling("info").stdout.split()[1].rstrip(",").encode()
    library = (built / "libcautious.so").read_bytes()
    (tmp_path / "other.so").write_bytes(library.replace(build_id, b"9" * len(build_id)))
    refusal = starling("run", EXAMPLE / "cautious.yaml", "--plugin", "other.so", status=2)
    assert "build it again" in refusal.stderr
