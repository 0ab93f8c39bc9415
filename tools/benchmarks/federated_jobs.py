"""What every peer shares of configs/fedavg.yaml, and of two rounds of configs/niid-bench.yaml.

It is written to be fast: the data is one resident tensor, there is no DataLoader, one module
is reused for all clients, images are channels-last, and an update is one multi-tensor call.
"""

import argparse
import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from fashion_mnist import read_split
from torch import Tensor, nn


@dataclass(frozen=True)
class Job:
    model: str
    rounds: int
    clients: int
    per_round: int
    epochs: int
    batch_size: int
    lr: float
    momentum: float = 0
    l2: float = 0


JOBS = {
    "fedavg": Job("2nn", 20, 100, 10, epochs=1, batch_size=10, lr=0.05),
    "niid": Job("lenet", 2, 10, 10, epochs=10, batch_size=64, lr=0.01, momentum=0.9, l2=1e-5),
}


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="folder of uncompressed Fashion-MNIST files")
    parser.add_argument("--job", choices=JOBS, default="fedavg")
    parser.add_argument("--partition", type=Path, help="a partition.csv; equal shares without it")
    parser.add_argument("--threads", type=int, default=1)
    return parser


def make_model(job: Job) -> nn.Module:
    torch.manual_seed(0)
    if job.model == "2nn":
        return nn.Sequential(
            nn.Linear(784, 200), nn.ReLU(), nn.Linear(200, 200), nn.ReLU(), nn.Linear(200, 10)
        )
    # Pooling before ReLU gives the same numbers with less work.
    lenet = nn.Sequential(
        *(nn.Unflatten(1, (1, 28, 28)), nn.Conv2d(1, 6, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(6, 16, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(256, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
    )
    for parameter in lenet.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.to(memory_format=torch.channels_last)
    return lenet


class Data:
    def __init__(self, job: Job, folder: Path, partition: Path | None) -> None:
        self.images, self.labels = read_split(folder, "train")
        test_images, self.test_labels = read_split(folder, "t10k")
        self.test_images = test_images / 255
        if partition is None:
            self.shards = list(torch.arange(len(self.labels)).view(job.clients, -1))
            return
        examples: list[list[int]] = [[] for _ in range(job.clients)]
        with partition.open(newline="") as file:
            for row in csv.DictReader(file):
                examples[int(row["device"])].append(int(row["example"]))
        self.shards = [torch.tensor(own) for own in examples]

    def shuffled(self, client: int) -> tuple[Tensor, Tensor]:
        shard = self.shards[client]
        order = shard[torch.randperm(len(shard))]
        return self.images[order] / 255, self.labels[order]

    @torch.inference_mode()
    def evaluate(self, model: nn.Module) -> tuple[float, float]:
        logits = torch.cat([model(part) for part in torch.split(self.test_images, 1000)])
        accuracy = (logits.argmax(1) == self.test_labels).float().mean()
        return float(accuracy), float(nn.functional.cross_entropy(logits, self.test_labels))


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
            change = list(torch.autograd.grad(nn.functional.cross_entropy(model(x), y), parameters))
            with torch.no_grad():
                if job.l2:
                    torch._foreach_add_(change, parameters, alpha=job.l2)
                if job.momentum:
                    torch._foreach_add_(change, velocity, alpha=job.momentum)
                    velocity = change
                torch._foreach_add_(parameters, change, alpha=-job.lr)


def train_round(job: Job, model: nn.Module, data: Data, clients: list[int]) -> None:
    weights = [parameter.detach() for parameter in model.parameters()]
    server = [weight.clone() for weight in weights]
    mean = [torch.zeros_like(weight) for weight in weights]
    examples = sum(len(data.shards[client]) for client in clients)
    for client in clients:
        torch._foreach_copy_(weights, server)
        train_client(job, model, data, client)
        torch._foreach_add_(mean, weights, alpha=len(data.shards[client]) / examples)
    torch._foreach_copy_(weights, mean)
