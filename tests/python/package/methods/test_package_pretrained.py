"""Stock models from Hugging Face's hub, by name and without a wrapper."""

import importlib
import runpy

import pytest
from conftest import ROOT, packages

import starling

pytestmark = pytest.mark.usefixtures("program")


@pytest.fixture
def jobs(monkeypatch):
    monkeypatch.syspath_prepend(packages())
    return importlib.import_module("pretrained")


@pytest.mark.parametrize(
    ("name", "dropouts"),
    [
        ("distilgpt2", ["attn_pdrop", "embd_pdrop", "resid_pdrop"]),
        ("distilbert-base-uncased", ["dropout", "attention_dropout", "seq_classif_dropout"]),
    ],
)
def test_the_loss_is_hugging_faces_before_and_after_a_round(jobs, name, dropouts):
    job = jobs.make_job(name, examples_each=6, **dict.fromkeys(dropouts, 0.0))
    results = starling.run(jobs.config_of(job, batch_size=6, rounds=1), report=False, profile=True)
    before = jobs.loss_on_the_test(job)
    jobs.plain_round(job, batch_size=6)
    after = jobs.loss_on_the_test(job)
    assert list(results.accuracy["loss"]) == pytest.approx([before, after], rel=1e-5)
    assert abs(after / before - 1) > 1e-3
    assert "in Python" not in next(results.path.glob("runs/*/profile.json")).read_text()


@pytest.mark.usefixtures("jobs")
def test_the_example_learns():
    config = runpy.run_path(str(ROOT / "docs/python/lora.py"))["config"]
    losses = starling.run(config, set={"stop.rounds": 1}, report=False).accuracy["loss"]
    assert losses[1] < 0.9 * losses[0]
