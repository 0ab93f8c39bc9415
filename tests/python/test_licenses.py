"""Packing refuses a library whose licence it may not pass on, or cannot show."""

import json
import runpy
from pathlib import Path

import pytest
from conftest import ROOT

LICENSES = runpy.run_path(str(ROOT / "tools/packaging/licenses.py"))
RUNTIME = "GPL-3.0-only WITH GCC-exception-3.1"


class Toolchain:
    """As much of a conda environment as packing reads."""

    def __init__(self, folder: Path) -> None:
        self.root, self.packed = folder / "toolchain", folder / "licenses"
        (self.root / "conda-meta").mkdir(parents=True)

    def write(self, name: str, content: str) -> None:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(content)

    def install(self, name: str, license: str | None, text: str | None = "Terms") -> Path:
        record = {"name": name, "version": "1.0", "build": "h0", "license": license}
        record["extracted_package_dir"] = str(self.root / "cache" / name)
        self.write(f"conda-meta/{name}.json", json.dumps(record | {"files": [f"lib/{name}.so"]}))
        if text is not None:
            self.write(f"cache/{name}/info/licenses/doc/COPYING", text)
        return self.root / f"lib/{name}.so"

    def pack(self, *libraries: Path, compiled_in: tuple[str, ...] = ()) -> None:
        LICENSES["copy_licenses"](list(libraries), list(compiled_in), self.root, self.packed)


@pytest.fixture
def toolchain(tmp_path):
    return Toolchain(tmp_path)


def test_what_is_carried_or_compiled_in_brings_its_licence(toolchain):
    toolchain.install("unused", "GPL-2.0-or-later")
    toolchain.install("headers", "BSL-1.0")
    library = toolchain.install("jpeg", "IJG AND (BSD-3-Clause OR Zlib)", "Its terms")
    toolchain.pack(library, compiled_in=("headers",))
    assert (toolchain.packed / "jpeg/doc/COPYING").read_text() == "Its terms"
    assert (toolchain.packed / "packages.txt").read_text().splitlines() == [
        "headers 1.0 h0: BSL-1.0",
        "jpeg 1.0 h0: IJG AND (BSD-3-Clause OR Zlib)",
    ]


@pytest.mark.parametrize(
    "license",
    ["GPL-2.0-or-later", "GPL-3.0-only", "GPL-2.0-only AND (MIT OR ISC OR Zlib)", "Other", None],
)
def test_a_licence_that_is_not_allowed_stops_the_packing(toolchain, license):
    with pytest.raises(SystemExit, match="lzo has the licence .* not allowed"):
        toolchain.pack(toolchain.install("zlib", "Zlib"), toolchain.install("lzo", license))
    assert not toolchain.packed.exists()


@pytest.mark.parametrize("text", [None, ""])
def test_a_missing_text_stops_the_packing(toolchain, text):
    with pytest.raises(SystemExit, match="the licence text of zlib is missing"):
        toolchain.pack(toolchain.install("zlib", "Zlib", text))


def test_what_comes_from_no_package_stops_the_packing(toolchain):
    with pytest.raises(SystemExit, match=r"(?s)eigen comes from no.*lib/stray.so comes from no"):
        toolchain.pack(toolchain.root / "lib/stray.so", compiled_in=("eigen",))


def test_the_compilers_runtime_needs_both_the_gpl_and_its_exception(toolchain):
    runtime = toolchain.install("libgcc", RUNTIME, None)
    toolchain.write("share/licenses/gcc-libs/RUNTIME.LIBRARY.EXCEPTION", "The exception")
    with pytest.raises(SystemExit, match="the licence text of libgcc is missing"):
        toolchain.pack(runtime)
    toolchain.write("share/man/man7/gpl.7", "The GPL")
    toolchain.pack(runtime)
    texts = {text.read_text() for text in (toolchain.packed / "libgcc").iterdir()}
    assert texts == {"The GPL", "The exception"}
