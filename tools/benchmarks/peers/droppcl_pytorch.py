"""DROppCL with the settings of configs/droppcl-trace.yaml, as a plain PyTorch loop.

It reads what `starling contacts --out` wrote. It leaves out message headers and the evaluation
at time 0, which is in its favour.
"""

import argparse
import csv
from collections import deque
from pathlib import Path

import torch
from fashion_mnist import read_split
from torch import Tensor, nn

DEVICES = 45
SIZES = (10, 10, 8, 6, 4)
POWERS = (10, 8, 6, 4, 2)
STEP_SECONDS = 0.24
BITS_PER_SECOND = 2e6
LR, L2 = 2e-4, 1e-3
HISTORY = 30


def shapes(size: int) -> list[tuple[int, ...]]:
    units = 20 * size
    return [(units, 784), (units,), (units, units), (units,), (10, units), (10,)]


def parameter_count(size: int) -> int:
    return sum(torch.Size(shape).numel() for shape in shapes(size))


def blocks(flat: Tensor, size: int) -> list[Tensor]:
    parts = torch.split(flat, [torch.Size(shape).numel() for shape in shapes(size)])
    return [part.view(shape) for part, shape in zip(parts, shapes(size), strict=True)]


def logits(model: list[Tensor], images: Tensor) -> Tensor:
    hidden = nn.functional.linear(images, model[0], model[1]).relu_()
    hidden = nn.functional.linear(hidden, model[2], model[3]).relu_()
    return nn.functional.linear(hidden, model[4], model[5])


def quantized(flat: Tensor, bits: int) -> Tensor:
    if bits == 64:
        return flat
    spacing = float(flat.abs().max()) / ((2**bits - 1) / 2)
    return flat.div(spacing).floor_().add_(0.5).mul_(spacing)


def draw(images: Tensor, labels: Tensor, each: int) -> tuple[Tensor, Tensor]:
    by_label = [(labels == label).nonzero().flatten() for label in range(10)]
    rows = torch.cat([own[torch.randperm(len(own))[:each]] for own in by_label])
    return images[rows] / 255, labels[rows]


class Device:
    def __init__(self, number: int, data: tuple[Tensor, Tensor]) -> None:
        self.size, self.power, self.data = SIZES[number % 5], POWERS[number % 5], data
        self.weights = torch.zeros(parameter_count(self.size))
        for matrix in blocks(self.weights, self.size)[::2]:
            nn.init.xavier_uniform_(matrix)
        self.mean, self.square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.steps = torch.zeros(())
        self.powers_met: deque[int] = deque(maxlen=HISTORY)
        self.busy_until = 0.0

    def wanted_size(self, peer: "Device") -> int:
        if len(self.powers_met) < HISTORY:
            return peer.power
        own = parameter_count(self.size)
        common = (d for d in range(1, 10) if self.powers_met.count(d) * parameter_count(d) > own)
        return next(common, 10)

    def gradient(self, flat: Tensor, size: int) -> Tensor:
        model = [block.requires_grad_() for block in blocks(flat.detach(), size)]
        loss = nn.functional.cross_entropy(logits(model, self.data[0]), self.data[1])
        parts = torch.autograd.grad(loss, model)
        return torch.cat([part.flatten() for part in parts]).add_(flat, alpha=L2)

    def ask(self, peer: "Device", size: int, bits: int) -> Tensor:
        if size == self.size:
            return quantized(peer.gradient(quantized(self.weights, bits), size), bits)
        first, second = (torch.randperm(20 * self.size)[: 20 * size].sort().values for _ in "12")
        everything = slice(None)
        places: list[tuple[Tensor | slice, ...]] = [
            *((first,), (first,), (second[:, None], first), (second,)),
            *((everything, second), (everything,)),
        ]
        whole = blocks(self.weights, self.size)
        part = torch.cat([whole[i][place].flatten() for i, place in enumerate(places)])
        reply = blocks(quantized(peer.gradient(quantized(part, bits), size), bits), size)
        filled = self.mean / (1 - 0.9 ** max(int(self.steps), 1))
        for block, place, answer in zip(blocks(filled, self.size), places, reply, strict=True):
            block[place] = answer
        return filled

    def meet(self, peer: "Device", seconds: float) -> None:
        wanted = self.wanted_size(peer)
        self.powers_met.append(peer.power)
        size = min(wanted, self.size)
        most_bits = (seconds - STEP_SECONDS) * BITS_PER_SECOND / (2 * parameter_count(size))
        bits = next((bits for bits in (64, 32, 16) if bits <= most_bits), None)
        if peer.power < wanted or bits is None:
            return
        gradient = self.ask(peer, size, bits)
        self.steps += 1
        torch._fused_adam_(
            [self.weights], [gradient], [self.mean], [self.square], [], [self.steps],
            lr=LR, beta1=0.9, beta2=0.999, weight_decay=0, eps=1e-8, amsgrad=False, maximize=False,
        )  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder of uncompressed Fashion-MNIST files")
    parser.add_argument("contacts", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)

    train = read_split(arguments.data, "train")
    devices = [Device(number, draw(*train, 100)) for number in range(DEVICES)]
    with arguments.contacts.open(newline="") as file:
        for row in csv.DictReader(file):
            a, b = devices[int(row["client1"])], devices[int(row["client2"])]
            start, end = float(row["time_start"]), float(row["time_end"])
            if start < max(a.busy_until, b.busy_until):
                continue
            a.busy_until = b.busy_until = end
            a.meet(b, end - start)
            b.meet(a, end - start)
    images, labels = draw(*read_split(arguments.data, "t10k"), 800)
    models = (blocks(device.weights, device.size) for device in devices)
    hits = [(logits(model, images).argmax(1) == labels).float().mean() for model in models]
    print(f"{sum(int(device.steps) for device in devices)} steps")
    print(f"{float(torch.stack(hits).mean()):.4f}")


if __name__ == "__main__":
    main()
