"""What every peer shares of the federated jobs of workloads.py.

It is written to be fast: the data is one resident tensor, there is no DataLoader, one module
is reused for all clients, images are channels-last, and an update is one multi-tensor call.
"""

import argparse
import csv
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from fashion_mnist import read_split
from small_transformer import Decoder, windows
from torch import Tensor, nn


@dataclass(frozen=True)
class Job:
    model: str
    rounds: int
    clients: int
    per_round: int
    batch_size: int
    lr: float
    epochs: int = 1
    momentum: float = 0
    l2: float = 0
    examples_each: int | None = None
    """By default, the clients share all of them."""
    tested_per_label: int | None = None
    evaluates_each_round: bool = True
    crop: int = 0
    """Images are shifted by up to this many pixels and, if it is not 0, half are mirrored."""


JOBS = {
    "fedavg": Job("2nn", 20, 100, 10, batch_size=10, lr=0.05),
    "niid": Job("lenet", 10, 10, 10, epochs=2, batch_size=64, lr=0.01, momentum=0.9, l2=1e-5),
    "dropout": Job("dropout", 20, 100, 10, batch_size=10, lr=0.05),
    "batchnorm": Job(
        "batchnorm",
        10,
        100,
        10,
        batch_size=32,
        lr=0.02,
        momentum=0.9,
        tested_per_label=100,
        evaluates_each_round=False,
        crop=2,
    ),
    "pfl-cnn": Job(
        "pfl-cnn",
        10,
        1000,
        50,
        batch_size=10,
        lr=0.1,
        examples_each=50,
        tested_per_label=100,
        evaluates_each_round=False,
    ),
    "methods": Job("2nn", 20, 10, 10, 32, 0.05, examples_each=1024),
    "lora": Job("lora", 20, 10, 10, 32, 0.01, examples_each=1024),
    "transformer": Job(
        "transformer",
        10,
        100,
        10,
        batch_size=16,
        lr=0.2,
        examples_each=64,
        evaluates_each_round=False,
    ),
}


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="folder of uncompressed Fashion-MNIST files")
    parser.add_argument("--job", choices=JOBS, default="fedavg")
    parser.add_argument("--partition", type=Path, help="a partition.csv; equal shares without it")
    parser.add_argument("--threads", type=int, default=1)
    return parser


def convolutions(model: str) -> list[nn.Module]:
    """Pooling before ReLU gives the same numbers with less work."""
    if model == "lenet":
        return [
            *(nn.Conv2d(1, 6, 5), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(6, 16, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Flatten()),
            *(nn.Linear(256, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
        ]
    if model == "batchnorm":
        return [
            *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(1568, 10)),
        ]
    return [
        *(
            nn.Conv2d(1, 32, 3),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 64, 3),
            nn.MaxPool2d(2),
            nn.ReLU(),
        ),
        *(nn.Dropout(0.25), nn.Flatten(), nn.Linear(9216, 128), nn.ReLU()),
        *(nn.Dropout(0.5), nn.Linear(128, 10)),
    ]


class Adapted(nn.Module):
    """A frozen dense layer with LoRA's two matrices beside it."""

    def __init__(self, inputs: int, outputs: int, rank: int) -> None:
        super().__init__()
        self.base = nn.Linear(inputs, outputs).requires_grad_(False)
        self.lora_A, self.lora_B = nn.Linear(inputs, rank, False), nn.Linear(rank, outputs, False)

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(self.base(x), self.lora_B(self.lora_A(x)))


def make_model(job: Job) -> nn.Module:
    torch.manual_seed(0)
    if job.model == "transformer":
        return Decoder()
    if job.model == "lora":
        return nn.Sequential(Adapted(784, 200, 8), nn.ReLU(), nn.Linear(200, 10))
    if job.model in ("2nn", "dropout"):
        dropout = [nn.Dropout(0.2)] if job.model == "dropout" else []
        return nn.Sequential(
            nn.Linear(784, 200),
            nn.ReLU(),
            *dropout,
            nn.Linear(200, 200),
            nn.ReLU(),
            nn.Linear(200, 10),
        )
    network = nn.Sequential(nn.Unflatten(1, (1, 28, 28)), *convolutions(job.model))
    for parameter in network.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.to(memory_format=torch.channels_last)
    return network


def read_examples(job: Job, folder: Path) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
    """The training examples and the test ones."""
    if job.model == "transformer":
        return windows(6400, seed=1), windows(256, seed=2)
    images, labels = read_split(folder, "t10k")
    if job.tested_per_label:
        chosen = torch.cat(
            [(labels == label).nonzero()[: job.tested_per_label, 0] for label in range(10)]
        )
        images, labels = images[chosen], labels[chosen]
    return read_split(folder, "train"), (images, labels)


def as_inputs(stored: Tensor) -> Tensor:
    return stored / 255 if stored.dtype == torch.uint8 else stored


def augmented(images: Tensor, crop: int) -> Tensor:
    """Each image has a shift of its own, and one gather makes them all."""
    count, side = len(images), 28 + 2 * crop
    padded = nn.functional.pad(images.view(-1, 28, 28), (crop,) * 4).view(count, -1)
    rows, columns = torch.arange(28) + torch.randint(2 * crop + 1, (2, count, 1))
    columns = torch.where(torch.rand(count, 1) < 0.5, columns.flip(1), columns)
    return padded.gather(1, (rows[:, :, None] * side + columns[:, None, :]).view(count, -1))


def mean_loss(logits: Tensor, labels: Tensor) -> Tensor:
    if logits.dim() > 2:
        logits, labels = logits.flatten(0, 1), labels.flatten()
    return nn.functional.cross_entropy(logits, labels)


class Data:
    def __init__(self, job: Job, folder: Path, partition: Path | None) -> None:
        (self.images, self.labels), (test_images, self.test_labels) = read_examples(job, folder)
        self.test_images, self.crop = as_inputs(test_images), job.crop
        if partition is None:
            held = job.clients * job.examples_each if job.examples_each else len(self.labels)
            self.shards = list(torch.arange(held).view(job.clients, -1))
            return
        examples: list[list[int]] = [[] for _ in range(job.clients)]
        with partition.open(newline="") as file:
            for row in csv.DictReader(file):
                examples[int(row["device"])].append(int(row["example"]))
        self.shards = [torch.tensor(own) for own in examples]

    def shuffled(self, client: int) -> tuple[Tensor, Tensor]:
        shard = self.shards[client]
        order = shard[torch.randperm(len(shard))]
        images = augmented(self.images[order], self.crop) if self.crop else self.images[order]
        return as_inputs(images), self.labels[order]

    @torch.inference_mode()
    def evaluate(self, model: nn.Module) -> tuple[float, float]:
        model.eval()
        logits = torch.cat([model(part) for part in torch.split(self.test_images, 1000)])
        model.train()
        accuracy = (logits.argmax(-1) == self.test_labels).float().mean()
        return float(accuracy), float(mean_loss(logits, self.test_labels))


@cache
def resident(job: Job, folder: Path, partition: Path | None) -> tuple[Data, nn.Module]:
    """A process's data and its one module."""
    return Data(job, folder, partition), make_model(job)


def train_client(job: Job, model: nn.Module, data: Data, client: int) -> None:
    parameters: list[Tensor] = list(model.parameters())
    velocity = [torch.zeros_like(each) for each in parameters] if job.momentum else []
    for _ in range(job.epochs):
        images, labels = (torch.split(each, job.batch_size) for each in data.shuffled(client))
        for x, y in zip(images, labels, strict=True):
            change = list(torch.autograd.grad(mean_loss(model(x), y), parameters))
            with torch.no_grad():
                if job.l2:
                    torch._foreach_add_(change, parameters, alpha=job.l2)
                if job.momentum:
                    torch._foreach_add_(change, velocity, alpha=job.momentum)
                    velocity = change
                torch._foreach_add_(parameters, change, alpha=-job.lr)


def train_round(
    job: Job,
    model: nn.Module,
    data: Data,
    clients: list[int],
    train: Callable[[Job, nn.Module, Data, int], None] = train_client,
) -> None:
    weights = [each for each in model.state_dict().values() if each.is_floating_point()]
    server = [weight.clone() for weight in weights]
    mean = [torch.zeros_like(weight) for weight in weights]
    examples = sum(len(data.shards[client]) for client in clients)
    for client in clients:
        torch._foreach_copy_(weights, server)
        train(job, model, data, client)
        torch._foreach_add_(mean, weights, alpha=len(data.shards[client]) / examples)
    torch._foreach_copy_(weights, mean)
