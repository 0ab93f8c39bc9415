"""Every score is what PyTorch gives on one batch of all its examples, however they are chunked."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from exporting import largest_gap
from torch import nn

import starling

pytestmark = pytest.mark.usefixtures("program")

PATHS = [{}, {"kernels": "library"}, {"batch": True}]
# So many numbers for each example that a chunk has three of them.
WIDE = 700_000
CLASSES = 3


class Scored(nn.Module):
    """A small classifier with many scores of its own."""

    def __init__(self, scores):
        super().__init__()
        self.scores = scores
        self.linear = nn.Linear(4, CLASSES)
        self.register_buffer("weights", torch.tensor([0.2, 1.0, 3.0]))

    def forward(self, x, y):
        wide = x[:, :1].repeat(1, WIDE).tanh()
        return self.scores(self, self.linear(x + wide[:, -1:]), y)


def masked_scores(module, logits, y):
    counts = y != -100
    right = (logits.argmax(1) == y) & counts
    return F.cross_entropy(logits, y), {
        "weighted": F.cross_entropy(logits, y, weight=module.weights, label_smoothing=0.1),
        "summed": F.nll_loss(logits.log_softmax(1), y, reduction="sum"),
        "right": right.sum() / counts.sum(),
        "by_size": logits.square().sum() / logits.size(0),
        "selected": logits[counts].mean(),
    }


def unlike_a_mean(module, logits, y):
    guess, truth = logits[:, 0], y.float()
    error = F.mse_loss(guess, truth)
    positive = (y == 1).float()
    pairs = positive[:, None] * (1 - positive)[None, :]
    ranked = positive[guess.argsort(descending=True)]
    return error + 0.1 * module.linear.weight.square().sum(), {
        "rmse": error.sqrt(),
        "explained": 1 - error / (truth - truth.mean()).square().mean(),
        "worst": (guess - truth).abs().max(),
        "spread": guess.std(),
        "area": (pairs * (guess[:, None] > guess[None, :])).sum() / pairs.sum(),
        "precision": (ranked * ranked.cumsum(0) / torch.ones_like(ranked).cumsum(0)).mean(),
        "picked": logits[torch.arange(logits.size(0)), y].mean(),
        "squeezed": (logits[:, :1].squeeze() - truth).median(),
        "each": (guess - truth).abs(),
    }


def written_in_place(_module, logits, y):
    centred = logits.clone()
    centred[:, 0] -= logits[:, 0].mean()
    return F.cross_entropy(centred, y), {"spread": centred.abs().mean()}


def run(module, train, test, runtime=None, /, **keys):
    config = {
        "model": module,
        "data": {"train": train, "test": test},
        "train": {"lr": 0.1, "batch_size": "full"},
        "strategy": "fedavg",
        "devices": {"count": 1},
        "stop": {"rounds": 1},
        "runtime": runtime or {},
        "output": {"models": True},
    }
    results = starling.run(config | keys, report=False, force=True)
    assert list(results.summary.status) == ["ok"], results.summary.error[0]
    return results


def with_weights(module, weights):
    trained = copy.deepcopy(module).eval()
    trained.load_state_dict(weights)
    return trained


@pytest.mark.parametrize("scores", [masked_scores, unlike_a_mean, written_in_place])
def test_a_modules_own_scores_are_those_of_one_batch(scores):
    torch.manual_seed(0)
    module, x, y = Scored(scores), torch.randn(28, 4), torch.randint(CLASSES, (28,))
    # The first examples are alike, as in sorted data, and the last chunk has one.
    y[:9] = 0
    if scores is masked_scores:
        y[12:19] = -100
    for runtime in PATHS:
        keys = {"task": "custom", "devices": {"count": 2}, "strategy": "d-psgd", "contacts": "line"}
        results = run(module, (x, y), (x, y), runtime, **keys)
        for device, row in results.devices.groupby("device").last().iterrows():
            loss, others = with_weights(module, results.state_dict(device=device))(x, y)
            for name, wanted in (others | {"loss": loss}).items():
                assert row[name] == pytest.approx(wanted.mean().item(), rel=1e-4), (name, runtime)


class Tokens(nn.Module):
    def __init__(self, vocabulary=20):
        super().__init__()
        self.embedding, self.head = nn.Embedding(vocabulary, 4), nn.Linear(4, vocabulary)

    def forward(self, x):
        return self.head(self.embedding(x))


class OwnTokenLoss(Tokens):
    def forward(self, x, y):
        return token_loss(super().forward(x), y)


def token_loss(logits, y):
    return F.cross_entropy(logits.flatten(0, 1), y.flatten())


def padded(count, window=6):
    """Answers of unlike lengths, of which the first is empty."""
    x, y = torch.randint(20, (2, count, window))
    y[torch.arange(window) >= torch.arange(count)[:, None] % window] = -100
    return x, y


@pytest.mark.parametrize("runtime", PATHS)
@pytest.mark.parametrize("task", ["next-token", "custom"])
def test_targets_that_are_left_out_are_neither_learned_nor_scored(task, runtime):
    torch.manual_seed(0)
    # With this vocabulary, a chunk has three examples.
    module = (Tokens if task == "next-token" else OwnTokenLoss)(15_000)
    x, y = padded(5, 100)
    results = run(module, (x, y), (x, y), runtime, task=task)
    token_loss(Tokens.forward(module, x), y).backward()
    torch.optim.SGD(module.parameters(), 0.1).step()
    assert largest_gap(results.state_dict(), module.state_dict()) < 1e-6
    logits = Tokens.forward(module, x)
    assert results.summary.loss[0] == pytest.approx(token_loss(logits, y).item(), rel=1e-5)


def test_token_accuracy_and_perplexity_count_each_target_once():
    torch.manual_seed(0)
    module, (x, _) = Tokens(), padded(40)
    y = torch.where(padded(40)[1] == -100, -100, (x + 1) % 20)
    keys = {"task": "next-token", "train": {"lr": 3}}
    results = run(module, (x, y), (x, y), **keys)
    logits = with_weights(module, results.state_dict())(x)
    right = (logits.argmax(2) == y)[y != -100].float().mean().item()
    assert 0 < right < 1
    assert results.summary.accuracy[0] == pytest.approx(right)
    assert results.summary.perplexity[0] == pytest.approx(token_loss(logits, y).exp().item(), 1e-5)


@pytest.mark.parametrize("runtime", PATHS)
@pytest.mark.parametrize("task", ["next-token", "custom"])
def test_a_minibatch_without_a_target_changes_nothing(task, runtime):
    torch.manual_seed(0)
    module, (x, y) = Tokens() if task == "next-token" else OwnTokenLoss(), padded(4)
    y[:-1] = -100
    keys = {"task": task, "train": {"lr": 0.1, "batch_size": 1}}
    results = run(module, (x, y), (x, y), runtime, **keys)
    token_loss(Tokens.forward(module, x), y).backward()
    torch.optim.SGD(module.parameters(), 0.1).step()
    assert largest_gap(results.state_dict(), module.state_dict()) < 1e-6


@pytest.mark.parametrize("task", ["next-token", "custom"])
def test_under_privacy_each_example_has_the_mean_over_its_own_targets(task):
    torch.manual_seed(0)
    module, (x, y) = Tokens() if task == "next-token" else OwnTokenLoss(), padded(6)
    privacy = {"level": "example", "clip": 100, "noise": 1e-9}
    results = run(module, (x, y), (x, y), task=task, privacy=privacy)
    logits = Tokens.forward(module, x)
    (sum(token_loss(logits[[i]], y[[i]]) for i in range(1, 6)) / 6).backward()
    torch.optim.SGD(module.parameters(), 0.1).step()
    assert largest_gap(results.state_dict(), module.state_dict()) < 1e-6


class WithoutStatistics(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.linear = nn.BatchNorm1d(4, track_running_stats=False), nn.Linear(4, 2)

    def forward(self, x):
        return self.linear(self.norm(x + x[:, :1].repeat(1, WIDE).tanh()[:, -1:]))


@pytest.mark.parametrize("runtime", PATHS)
def test_a_module_that_mixes_its_examples_sees_them_all(runtime):
    torch.manual_seed(0)
    module, y = WithoutStatistics(), torch.arange(20) // 10
    x = torch.randn(20, 4) + y[:, None]
    results = run(module, (x, y), (x, y), runtime)
    logits = with_weights(module, results.state_dict())(x)
    assert results.summary.loss[0] == pytest.approx(F.cross_entropy(logits, y).item(), rel=1e-5)


class Layered(nn.Module):
    """Its layers fold the examples into other axes and draw numbers, and a wide one follows."""

    def __init__(self):
        super().__init__()
        self.attention = nn.TransformerEncoderLayer(4, 2, 8, dropout=0)
        self.lstm = nn.LSTM(4, 4)

    def forward(self, x, y):
        steps = self.lstm(self.attention(x.transpose(0, 1) + x.new_ones(3, 1, 4)))[0]
        last = steps[-1][torch.arange(x.size(0)), y]
        wide = (last + 1e-6 * torch.randn_like(last))[:, None].repeat(1, WIDE)
        return wide.new_zeros(()) + wide.mean(), {"total": wide.sum() / wide.size(0) / WIDE}


def test_what_keeps_examples_apart_runs_in_chunks():
    torch.manual_seed(0)
    # One batch of these would be past the limit.
    module, x, y = Layered(), torch.randn(600, 3, 4), torch.randint(4, (600,))
    results = run(module, (x[:8], y[:8]), (x, y), task="custom")
    trained = with_weights(module, results.state_dict())
    wanted = np.mean(
        [trained(*part)[0].item() for part in zip(x.split(6), y.split(6), strict=True)]
    )
    assert list(results.summary[["loss", "total"]].iloc[0]) == pytest.approx([wanted] * 2, 1e-3)


class Contrastive(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(1, 2)

    def forward(self, x, y):
        return F.cross_entropy(self.linear(x) @ self.linear(y).T, torch.arange(x.size(0)))


def test_a_test_that_cannot_be_one_batch_is_refused_with_the_size_that_can():
    x = torch.randn(40_000, 1)
    with pytest.raises(starling.ConfigError, match=r"evaluate: \{examples: 1\d{4}\}"):
        run(Contrastive(), (x[:8], x[:8]), (x, x), task="custom")


def test_never_predicting_the_rare_class_has_an_f1_of_zero():
    x, y = np.zeros((200, 1), "f4"), (np.arange(200) % 20 == 0).astype(int)
    data = {"train": (x, y), "test": (x, y)}
    evaluate = {"groups": {"both": [0, 1], "common": [0]}}
    results = run("logistic", None, None, data=data, train={"lr": 9}, evaluate=evaluate)
    assert list(results.summary[["accuracy", "f1"]].iloc[0]) == [0.95, 0]
    groups = results.table("groups").groupby("group").last()
    assert dict(groups.f1) == pytest.approx({"both": 0, "common": 2 * 190 / 390})
