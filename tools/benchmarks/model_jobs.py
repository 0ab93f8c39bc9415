"""The models that `tools/benchmark models` trains, each with its examples and its steps."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

CLASSES, CLIENTS, RATE = 10, 4, 0.01


@dataclass(frozen=True)
class ModelJob:
    make: Callable[[], nn.Module]
    shape: tuple[int, ...]
    batch: int
    steps: int
    """Of one client in one round."""
    vocabulary: int | None = None
    """If it is given, an example is tokens."""

    def examples(self, count: int) -> tuple[Tensor, Tensor]:
        sizes = (count, *self.shape)
        x = torch.randn(sizes) if self.vocabulary is None else torch.randint(self.vocabulary, sizes)
        return x, torch.arange(count) % CLASSES


class Joined(nn.Module):
    """Joins what its branches make of one input."""

    def __init__(self, join: Callable[..., Tensor], *branches: nn.Module) -> None:
        super().__init__()
        self.join, self.branches = join, nn.ModuleList(branches)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(*(branch(x) for branch in self.branches))


class Shifted(nn.Module):
    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.shift = nn.Parameter(torch.zeros(shape))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.shift


def applied(function: Callable[..., Tensor], layer: nn.Module | None = None) -> nn.Module:
    return Joined(function, layer or nn.Identity())


def pooled_classifier(width: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, CLASSES)]


def resnet(widths: list[int], norm: Callable[[int], nn.Module]) -> nn.Module:
    """`widths` has that of the stem, and then that of each block."""

    def normed(inputs: int, outputs: int, side: int, stride: int = 1) -> nn.Module:
        convolution = nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)
        return nn.Sequential(convolution, norm(outputs))

    layers = [normed(3, widths[0], 3), nn.ReLU()]
    for inputs, outputs in pairwise(widths):
        stride = 1 if inputs == outputs else 2
        body = nn.Sequential(normed(inputs, outputs, 3, stride), nn.ReLU(), normed(outputs, outputs, 3))
        shortcut = nn.Identity() if stride == 1 else normed(inputs, outputs, 1, stride)
        layers += [Joined(torch.add, body, shortcut), nn.ReLU()]
    return nn.Sequential(*layers, *pooled_classifier(widths[-1]))


def separable() -> nn.Module:
    layers: list[nn.Module] = [nn.Conv2d(3, 32, 3, padding=1), nn.ReLU6()]
    for inputs, outputs in pairwise([32, 64, 64, 128, 128]):
        depthwise = nn.Conv2d(inputs, inputs, 3, outputs // inputs, 1, groups=inputs, bias=False)
        for convolution in (depthwise, nn.Conv2d(inputs, outputs, 1, bias=False)):
            layers += [convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU6()]
    return nn.Sequential(*layers, *pooled_classifier(128))


def conv1d() -> nn.Module:
    stages = [(nn.Conv1d(a, b, 9), nn.ReLU(), nn.MaxPool1d(2)) for a, b in pairwise([9, 32, 64])]
    return nn.Sequential(*stages[0], *stages[1], nn.Flatten(), nn.Linear(64 * 26, CLASSES))


def char_lstm() -> nn.Module:
    last_step = applied(lambda made: made[0][:, -1], nn.LSTM(8, 256, num_layers=2, batch_first=True))
    return nn.Sequential(nn.Embedding(80, 8), last_step, nn.Linear(256, CLASSES))


def small_vit() -> nn.Module:
    layer = nn.TransformerEncoderLayer(64, 4, 128, activation="gelu", batch_first=True, norm_first=True)
    return nn.Sequential(
        applied(lambda patches: patches.flatten(2).transpose(1, 2), nn.Conv2d(3, 64, 4, stride=4)),
        Shifted(64, 64),
        applied(lambda x: x.mean(1), nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)),
        nn.Linear(64, CLASSES),
    )


def gelu_mlp() -> nn.Module:
    hidden = [(nn.Linear(inputs, 128), nn.LayerNorm(128), nn.GELU()) for inputs in (100, 128)]
    return nn.Sequential(*hidden[0], *hidden[1], nn.Linear(128, CLASSES))


def word_bag() -> nn.Module:
    mean = applied(lambda rows: rows.mean(1), nn.Embedding(30_000, 64))
    return nn.Sequential(mean, nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, CLASSES))


IMAGE = (3, 32, 32)
TUNED_ON = {
    "resnet20-gn": ModelJob(partial(resnet, [16] * 4 + [32] * 3 + [64] * 3, partial(nn.GroupNorm, 2)), IMAGE, 20, 3),
    "resnet18-bn": ModelJob(partial(resnet, [64, 64, 64, 128, 128, 256, 256, 512, 512], nn.BatchNorm2d), IMAGE, 16, 1),
    "separable": ModelJob(separable, IMAGE, 20, 4),
    "conv1d": ModelJob(conv1d, (9, 128), 10, 50),
    "char-lstm": ModelJob(char_lstm, (80,), 10, 2, vocabulary=80),
    "small-vit": ModelJob(small_vit, IMAGE, 16, 3),
    "gelu-mlp": ModelJob(gelu_mlp, (100,), 16, 200),
    "word-bag": ModelJob(word_bag, (25,), 10, 30, vocabulary=30_000),
}
"""The kernels were profiled on these."""
UNSEEN: dict[str, ModelJob] = {}
"""These were written after the kernels, to show what another model may expect."""
