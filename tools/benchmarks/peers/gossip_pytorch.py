"""The job of configs/crowd.yaml as a plain PyTorch loop, over what `starling contacts --out` wrote.

It leaves out the network, so it also takes the few contacts that are too short for an exchange.
"""

import argparse
import csv
import json
import time
from pathlib import Path

import torch
from fashion_mnist import read_split
from torch import Tensor, nn

LEARNING_RATE = 0.05
TESTS_PER_LABEL = 20


def step(model: Tensor, images: Tensor, labels: Tensor) -> Tensor:
    """A model is one matrix, whose last row is the bias."""
    leaf = model.detach().requires_grad_()
    (gradient,) = torch.autograd.grad(nn.functional.cross_entropy(images @ leaf, labels), leaf)
    return model.add(gradient, alpha=-LEARNING_RATE)


def with_bias(pixels: Tensor) -> Tensor:
    return nn.functional.pad(pixels / 255, (0, 1), value=1)


def draw(
    images: Tensor, by_label: list[Tensor], labels: list[int], each: int
) -> tuple[Tensor, Tensor]:
    rows = torch.cat(
        [by_label[label][torch.randint(len(by_label[label]), [each])] for label in labels]
    )
    targets = torch.tensor(labels, device=images.device).repeat_interleave(each)
    return with_bias(images[rows]), targets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder of uncompressed Fashion-MNIST files")
    parser.add_argument("contacts", type=Path)
    parser.add_argument("--devices", type=int, default=10_000)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--timed", action="store_true", help="print seconds too, as JSON")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)

    def load(prefix: str) -> tuple[Tensor, list[Tensor]]:
        images, labels = (part.to(arguments.device) for part in read_split(arguments.data, prefix))
        return images, [(labels == label).nonzero().flatten() for label in range(10)]

    train = load("train")
    data = [draw(*train, torch.randperm(10)[:2].tolist(), 10) for _ in range(arguments.devices)]
    models = [(torch.rand(785, 10, device=arguments.device) * 2 - 1) / 28] * arguments.devices
    float(step(models[0], *data[0]).sum())  # A first step loads a device's libraries.
    start = time.perf_counter()
    with arguments.contacts.open(newline="") as file:
        for row in csv.DictReader(file):
            a, b = int(row["client1"]), int(row["client2"])
            models[a] = models[b] = step(models[a], *data[a]).lerp_(step(models[b], *data[b]), 0.5)
    pixels, by_label = load("t10k")
    images = with_bias(pixels[torch.cat([rows[:TESTS_PER_LABEL] for rows in by_label])])
    labels = torch.arange(10, device=arguments.device).repeat_interleave(TESTS_PER_LABEL)
    hits = torch.stack([((images @ model).argmax(1) == labels).float().mean() for model in models])
    accuracy = float(hits.mean())
    timing = {"seconds": time.perf_counter() - start, "accuracy": accuracy}
    print(json.dumps(timing) if arguments.timed else f"{accuracy:.4f}")


if __name__ == "__main__":
    main()
