"""The schema, the completion script and the docs agree with the program."""

import json
import re
import subprocess

import jsonschema
import pytest
import yaml
from conftest import PROGRAM, ROOT, rows


def test_the_reference_is_current(starling):
    assert starling("describe", "--all").stdout == (ROOT / "docs/reference.md").read_text(), (
        "run: tools/starling describe --all > docs/reference.md"
    )


def test_the_program_loads_no_library_from_the_current_folder(tmp_path):
    (tmp_path / "libm.so.6").write_text("This came with a download.")
    subprocess.run([PROGRAM, "--version"], cwd=tmp_path, check=True)


def test_the_schema_takes_every_shipped_config_and_no_typo(starling):
    validator = jsonschema.Draft7Validator(json.loads(starling("schema").stdout))
    for path in (ROOT / "configs").rglob("*.yaml"):
        validator.validate(yaml.safe_load(path.read_text()))
    for wrong in (
        {"train": {"learning_rte": 1}},
        {"strategy": "DropCL"},
        {"stop": {"rounds": 1.5}},
        {"strategy": {"name": "gossip", "mu": 1}},
    ):
        assert not validator.is_valid(wrong)


def test_a_resolved_config_means_the_same_in_pyyaml(starling, tmp_path):
    (tmp_path / "a.yaml").write_text(
        "{name: 'no', seed: 010, train: {lr: 1e-7}, data: synthetic, strategy: local, devices: {count: 2}, contacts: sequence}"
    )
    starling("run", "a.yaml", "--dry-run", "--out", "out")
    (path,) = tmp_path.glob("out/runs/*/config.yaml")
    resolved = yaml.safe_load(path.read_text())
    assert (resolved["name"], resolved["seed"], resolved["train"]["lr"]) == ("no", 10, 1e-7)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("rep", "report"), ("run x --res", "--resume"), ("describe fedro", "fedrolex")],
)
def test_completion(starling, typed, offered):
    ask = f"COMP_WORDS=(starling {typed}); COMP_CWORD={len(typed.split())}; _starling; echo ${{COMPREPLY[@]}}"
    assert (
        subprocess.check_output(
            ["bash", "-c", starling("completion", "bash").stdout + ask], text=True
        ).strip()
        == offered
    )


def test_contacts_written_out_read_back_the_same(starling, tmp_path):
    walkers = starling.config(
        devices={"count": 20},
        contacts={"kind": "levy-walk", "area": ["99m", "99m"], "range": "20m"},
        stop={"time": "1h"},
    )
    first = json.loads(starling("contacts", walkers, "--json", "--out", "met.csv").stdout)
    again = json.loads(
        starling(
            "contacts", walkers, "--json", "--set", "contacts={kind: trace, path: met.csv}"
        ).stdout
    )
    assert first == again
    assert first["contacts"] == len(rows(tmp_path / "met.csv")) > 100
    starling("contacts", walkers, "--out", "met.csv", status=2)


def test_the_pandas_example_runs(starling, tmp_path, monkeypatch):
    starling("run", ROOT / "configs/quickstart.yaml", "--set", "stop.time=2min")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(
        re.search("```python\n(.*?)```", (ROOT / "docs/outputs.md").read_text(), re.DOTALL)[1],
        names,
    )
    assert list(names["curves"].columns[:4]) == ["DROppCL", "baseline", "gossip", "local"]


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", prose):
            assert (page.parent / target).exists(), (page, target)
