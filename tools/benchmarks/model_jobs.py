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
        body = nn.Sequential(
            normed(inputs, outputs, 3, stride), nn.ReLU(), normed(outputs, outputs, 3)
        )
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
    last_step = applied(
        lambda made: made[0][:, -1], nn.LSTM(8, 256, num_layers=2, batch_first=True)
    )
    return nn.Sequential(nn.Embedding(80, 8), last_step, nn.Linear(256, CLASSES))


def small_vit() -> nn.Module:
    layer = nn.TransformerEncoderLayer(
        64, 4, 128, activation="gelu", batch_first=True, norm_first=True
    )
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


def squeezed_bottlenecks() -> nn.Module:
    def block(inputs: int, outputs: int, side: int, stride: int) -> nn.Module:
        wide = 3 * inputs
        squeeze = nn.AdaptiveAvgPool2d(1), nn.Conv2d(wide, inputs // 4, 1), nn.SiLU()
        gate = nn.Sequential(*squeeze, nn.Conv2d(inputs // 4, wide, 1), nn.Sigmoid())
        body = nn.Sequential(
            *(nn.Conv2d(inputs, wide, 1, bias=False), nn.BatchNorm2d(wide), nn.Hardswish()),
            nn.Conv2d(wide, wide, side, stride, side // 2, groups=wide, bias=False),
            *(nn.BatchNorm2d(wide), nn.SiLU(), Joined(torch.mul, nn.Identity(), gate)),
            *(nn.Conv2d(wide, outputs, 1, bias=False), nn.BatchNorm2d(outputs)),
        )
        return Joined(torch.add, body, nn.Identity()) if stride == 1 else body

    blocks = block(24, 24, 3, 1), block(24, 40, 5, 2), block(40, 40, 5, 1), block(40, 80, 3, 2)
    return nn.Sequential(nn.Conv2d(3, 24, 3, 2, 1), nn.Hardswish(), *blocks, *pooled_classifier(80))


def inception() -> nn.Module:
    def stage(inputs: int, each: int) -> list[nn.Module]:
        def narrowed(side: int, dilation: int) -> nn.Module:
            wide = nn.Conv2d(each, each, side, padding=dilation * (side // 2), dilation=dilation)
            return nn.Sequential(nn.Conv2d(inputs, each, 1), nn.LeakyReLU(0.1), wide)

        branches = nn.Conv2d(inputs, each, 1), narrowed(3, 1), narrowed(5, 1), narrowed(3, 2)
        joined = Joined(lambda *made: torch.cat(made, 1), *branches)
        return [joined, nn.GroupNorm(4, 4 * each), nn.ELU(), nn.AvgPool2d(2)]

    stem = nn.Conv2d(1, 20, 5, padding=2), nn.Mish()
    return nn.Sequential(
        *stem, *stage(20, 12), *stage(48, 28), nn.Flatten(), nn.Linear(112 * 49, CLASSES)
    )


def two_way_gru() -> nn.Module:
    gru = nn.GRU(6, 48, num_layers=2, batch_first=True, bidirectional=True)
    return nn.Sequential(
        applied(lambda made: made[0].amax(1), gru), nn.Dropout(0.2), nn.Linear(96, CLASSES)
    )


def gated_mixer() -> nn.Module:
    def mixing(width: int, hidden: int) -> nn.Module:
        gated = nn.Linear(width, 2 * hidden), nn.GLU(), nn.Linear(hidden, width)
        summed = Joined(torch.add, nn.Identity(), nn.Sequential(nn.LayerNorm(width), *gated))
        return applied(lambda x: x.transpose(1, 2), summed)

    blocks = [each for _ in range(3) for each in (mixing(72, 144), mixing(40, 56))]
    pooled = applied(lambda x: x.mean(1).tanh())
    return nn.Sequential(nn.Embedding(5000, 72), *blocks, pooled, nn.Linear(72, CLASSES))


IMAGE = (3, 32, 32)
TUNED_ON = {
    "resnet20-gn": ModelJob(
        partial(resnet, [16] * 4 + [32] * 3 + [64] * 3, partial(nn.GroupNorm, 2)), IMAGE, 20, 3
    ),
    "resnet18-bn": ModelJob(
        partial(resnet, [64, 64, 64, 128, 128, 256, 256, 512, 512], nn.BatchNorm2d), IMAGE, 16, 1
    ),
    "separable": ModelJob(separable, IMAGE, 20, 4),
    "conv1d": ModelJob(conv1d, (9, 128), 10, 50),
    "char-lstm": ModelJob(char_lstm, (80,), 10, 2, vocabulary=80),
    "small-vit": ModelJob(small_vit, IMAGE, 16, 3),
    "gelu-mlp": ModelJob(gelu_mlp, (100,), 16, 200),
    "word-bag": ModelJob(word_bag, (25,), 10, 30, vocabulary=30_000),
}
"""The kernels were profiled on these."""
UNSEEN = {
    "bottlenecks": ModelJob(squeezed_bottlenecks, (3, 48, 48), 12, 4),
    "inception": ModelJob(inception, (1, 28, 28), 24, 4),
    "two-way-gru": ModelJob(two_way_gru, (50, 6), 32, 5),
    "gated-mixer": ModelJob(gated_mixer, (40,), 8, 12, vocabulary=5000),
}
"""These were written after the kernels, to show what another model may expect."""
