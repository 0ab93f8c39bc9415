"""pip installs the package from git and from a wheel, and it runs far from the checkout.

STARLING_BUNDLE_PYTHON may name another Python, whose PyTorch is then the one that is built against.
"""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from conftest import ROOT, rows, tables

PYTHON = os.environ.get("STARLING_BUNDLE_PYTHON", sys.executable)
OURS = ("CXX", "CMAKE_PREFIX_PATH", "PYTHONPATH", "STARLING_PROGRAM")
TOOLCHAIN = os.environ["CMAKE_PREFIX_PATH"]


def call(*command, folder=None, status=0, **settings):
    """Without the toolchain, which the tests' own path has."""
    environment = {name: value for name, value in os.environ.items() if name not in OURS}
    path = [each for each in os.get_exec_path() if not each.startswith(TOOLCHAIN)]
    environment |= {"PATH": os.pathsep.join(path), **settings}
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def new_environment(folder):
    """It borrows PyTorch, which would take gigabytes to install again."""
    call(PYTHON, "-m", "venv", folder)
    ask = "import sysconfig; print(sysconfig.get_path('purelib'), end='')"
    own = Path(call(folder / "bin/python", "-c", ask).stdout)
    (own / "pytorch.pth").write_text(call(PYTHON, "-c", ask).stdout)
    return folder / "bin"


def snapshot(folder):
    """A repository of the working tree, so that uncommitted changes are tested too."""
    git = ("git", "--git-dir", folder / ".git", "--work-tree", ROOT)
    call("git", "init", folder)
    call(*git, "add", "--all")
    call(*git, "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "test")
    return f"git+{folder.as_uri()}@{call(*git, 'rev-parse', 'HEAD').stdout.strip()}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("pip")


@pytest.fixture(scope="module")
def from_git(folder):
    commands, url = new_environment(folder / "from git"), snapshot(folder / "repository")
    call(commands / "pip", "install", url, PIP_CACHE_DIR=str(folder / "cache"))
    return commands


@pytest.fixture(scope="module")
def wheel(folder, from_git):
    """pip has kept the one that it built."""
    (built,) = (folder / "cache").rglob("starling_fl-*.whl")
    return Path(shutil.copy(built, folder))


@pytest.fixture(scope="module")
def from_wheel(folder, wheel):
    commands = new_environment(folder / "from a wheel")
    call(commands / "pip", "install", wheel, PIP_CACHE_DIR=str(folder / "cache"))
    return commands


@pytest.fixture(params=["from_git", "from_wheel"])
def commands(request):
    return request.getfixturevalue(request.param)


def shared_files(commands):
    (package,) = commands.parent.glob("lib/*/site-packages/starling")
    return package / "share"


def test_the_quickstart_gives_the_same_files_from_the_command_and_from_python(commands, tmp_path):
    config = shared_files(commands) / "configs/quickstart.yaml"
    call(commands / "starling", "run", config, "--set", "stop.time=5min", folder=tmp_path)
    script = (
        f"import starling; starling.run({str(config)!r}, set={{'stop.time': '5min'}}, out='out')"
    )
    call(commands / "python", "-c", script, folder=tmp_path)
    assert tables(tmp_path / "out") == tables(tmp_path / "results/quickstart")
    assert [row["status"] for row in rows(tmp_path / "out/summary.csv")] == ["ok"] * 50


def test_it_runs_a_users_script(commands, tmp_path):
    shutil.copy(shared_files(commands) / "configs/fedavg.yaml", tmp_path)
    script = shutil.copy(Path(__file__).with_name("users_script.py"), tmp_path)
    done = call(commands / "python", script, folder=tmp_path)
    assert done.stdout == "All held.\n" and "cuda" not in done.stderr


def test_the_command_loads_a_python_plugin(from_wheel, tmp_path):
    files = shared_files(from_wheel)
    brief = ("--set", "stop.rounds=1", "--set", "strategy.name=my-fedprox", "--out", "out")
    plugin = ("--plugin", files / "docs/python/fedprox.py")
    call(
        from_wheel / "starling",
        "run",
        files / "configs/fedavg.yaml",
        *brief,
        *plugin,
        folder=tmp_path,
    )
    assert rows(tmp_path / "out/summary.csv")[0]["steps"] == "600"


def test_the_wheel_carries_every_library_but_pytorchs(wheel, from_wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert not [name for name in names if "libtorch" in name or "libc10" in name]
    assert {"starling/py.typed", "starling/share/licenses/packages.txt"} <= set(names)
    script = "import starling; print(open('/proc/self/maps').read())"
    loaded = call(from_wheel / "python", "-c", script).stdout
    assert "starling/lib/starling-libyaml-cpp" in loaded and TOOLCHAIN not in loaded


def test_another_pytorch_fails_at_import_and_says_what_to_install(from_wheel, tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '2.3.1+cu118'")
    said = call(from_wheel / "python", "-c", "import starling", folder=tmp_path, status=1).stderr
    version = call(PYTHON, "-c", "import torch; print(*torch.__version__.split('.')[:2], sep='.')")
    assert "ImportError" in said and "has PyTorch 2.3.1+cu118" in said
    assert f"pip install 'torch=={version.stdout.strip()}.*'" in said
