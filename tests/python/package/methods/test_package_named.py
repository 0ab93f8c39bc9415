"""Features with names, rows of different lengths, and data that is kept in files."""

import importlib
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from conftest import packages
from package_worlds import FEDERATED, assert_same
from torch import nn

import starling
from starling import _large_arrays

pytestmark = pytest.mark.usefixtures("program")

TOKENS, LR = 30, 0.3
SMALL = {"vocab_size": TOKENS, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
WITHOUT_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}


@pytest.fixture
def transformers(monkeypatch):
    monkeypatch.syspath_prepend(packages())
    return importlib.import_module("transformers")


def rows(count, seed, target):
    draws = random.Random(seed)
    texts = [draws.choices(range(2, TOKENS // 3), k=draws.randint(3, 9)) for _ in range(count)]
    return [{"input_ids": text, "labels": target(text)} for text in texts]


def collated(examples, padding):
    def padded(column, filling):
        tensors = [torch.tensor(each) for each in column]
        if not tensors[0].ndim:
            return torch.stack(tensors)
        return nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=filling)

    return {
        "input_ids": padded([row["input_ids"] for row in examples], padding),
        "attention_mask": padded([[1] * len(row["input_ids"]) for row in examples], 0),
        "labels": padded([row["labels"] for row in examples], -100),
    }


def assert_gives_its_own_losses(model, task, target, padding=0, **keys):
    """Two clients take one step on all their examples."""
    shares, test = [rows(5, 1, target), rows(5, 2, target)], rows(7, 3, target)
    config = {
        "task": task,
        "model": model,
        "data": {"train": shares, "test": test},
        "train": {"lr": LR, "batch_size": "full"},
        "strategy": "fedavg",
        "stop": {"rounds": 1},
    }
    losses = starling.run(config | keys, report=False).accuracy["loss"]
    expected = [model.eval()(**collated(test, padding)).loss.item()]
    model.train()
    sum(model(**collated(own, padding)).loss for own in shares).backward()
    torch.optim.SGD(model.parameters(), LR / 2).step()
    expected.append(model.eval()(**collated(test, padding)).loss.item())
    assert list(losses) == pytest.approx(expected, rel=1e-5)
    assert abs(expected[1] - expected[0]) > 1e-3


@starling.strategy("by-name")
class ByName(starling.EagerClient):
    def fit(self, net, batches, round):
        for x, y in batches:
            net(**x, labels=y).loss.backward()
            torch.optim.SGD(net.parameters(), round.lr).step()


@pytest.mark.parametrize("keys", [{}, {"runtime": {"batch": True}}, {"strategy": "by-name"}])
def test_a_classifier_gets_its_masks(transformers, keys):
    torch.manual_seed(0)
    settings = transformers.BertConfig(
        **SMALL, **WITHOUT_DROPOUT, intermediate_size=8, num_labels=3
    )
    model = transformers.BertForSequenceClassification(settings)
    assert_gives_its_own_losses(model, "classification", lambda text: text[0] % 3, **keys)


@starling.loss
def shifting(model, batch):
    logits = model(**batch.inputs)
    own = F.cross_entropy(logits[:, :-1].flatten(0, 1), batch.y[:, 1:].flatten())
    return (own + batch.loss(logits) + batch.loss(logits, batch.y.clone())) / 3


@starling.strategy("shifting")
class Shifting(starling.Client):
    async def fit(self, round):
        return await round.train(loss=shifting)


@pytest.mark.parametrize("strategy", ["fedavg", "by-name", "shifting"])
def test_a_causal_model_learns_only_the_answers(transformers, strategy):
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMALL, intermediate_size=8))
    assert_gives_its_own_losses(
        model, "next-token", lambda text: [-100, -100, *text[2:]], strategy=strategy
    )


def test_a_loss_of_ones_own_gets_only_the_tokens_that_count(transformers):
    def picked(logits, tokens):
        return -logits.log_softmax(1).gather(1, tokens[:, None]).mean()

    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMALL, intermediate_size=8))
    train = {"lr": LR, "batch_size": "full", "loss": picked}
    assert_gives_its_own_losses(
        model, "next-token", lambda text: [-100, -100, *text[2:]], train=train
    )


def test_a_tagger_computes_its_own_loss_and_has_its_own_padding(transformers):
    torch.manual_seed(0)
    settings = transformers.RobertaConfig(
        **SMALL, **WITHOUT_DROPOUT, intermediate_size=8, num_labels=3
    )
    model = transformers.RobertaForTokenClassification(settings)
    assert_gives_its_own_losses(
        model, "custom", lambda text: [token % 3 for token in text], padding=1
    )


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.wards, self.out = nn.Embedding(4, 2), nn.Linear(2 + 6, 3)

    def forward(self, ward, scan):
        return self.out(torch.cat([self.wards(ward), scan.flatten(1)], 1))


def test_features_of_different_shapes_and_types_go_by_name():
    torch.manual_seed(1)
    x, y = {"scan": torch.randn(20, 2, 3), "ward": torch.arange(20) % 4}, torch.arange(20) % 3
    config = FEDERATED | {"model": Mixed(), "data": {"train": (x, y), "test": (x, y)}}
    losses = starling.run(config, report=False).accuracy["loss"]
    assert losses[0] == pytest.approx(F.cross_entropy(Mixed()(**x), y).item())
    assert losses.iloc[-1] < losses[0]
    with pytest.raises(starling.ConfigError, match="the data's features are scan, ward"):
        starling.check(config | {"model": nn.TripletMarginLoss()})


def test_examples_that_are_kept_in_files_give_the_same_results(monkeypatch):
    x, y = np.random.default_rng(0).normal(size=(200, 8)).astype(np.float32), np.arange(200) % 3
    config = FEDERATED | {"data": {"train": list(zip(x, y, strict=True)), "test": (x, y)}}
    in_memory = starling.run(config, report=False)
    monkeypatch.setattr(_large_arrays, "LARGE", 500)
    assert isinstance(_large_arrays.npy_file([x]), np.memmap)
    assert_same(in_memory, starling.run(config, report=False))
