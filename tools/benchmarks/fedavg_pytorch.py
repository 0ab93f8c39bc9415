"""The job of configs/fedavg.yaml as a plain PyTorch loop, to time Starling against.

It is written to be fast: the data is one resident tensor, there is no DataLoader, one module
is reused for all clients, and the update is a single multi-tensor call.
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn

CLIENTS = 100
ROUNDS = 20
BATCH_SIZE = 10
LEARNING_RATE = 0.05


def read_idx(path: Path, header_bytes: int) -> Tensor:
    mapped = torch.from_file(str(path), size=path.stat().st_size, dtype=torch.uint8, device="cpu")
    return mapped[header_bytes:].to(torch.get_default_device())


def read_split(folder: Path, prefix: str) -> tuple[Tensor, Tensor]:
    images = read_idx(folder / f"{prefix}-images-idx3-ubyte", 16).view(-1, 784)
    return images, read_idx(folder / f"{prefix}-labels-idx1-ubyte", 8).long()


def train_client(model: nn.Module, images: Tensor, labels: Tensor) -> None:
    parameters = list(model.parameters())
    for x, y in zip(images.split(BATCH_SIZE), labels.split(BATCH_SIZE), strict=True):
        gradients = torch.autograd.grad(nn.functional.cross_entropy(model(x), y), parameters)
        with torch.no_grad():
            torch._foreach_add_(parameters, gradients, alpha=-LEARNING_RATE)


@torch.inference_mode()
def evaluate(model: nn.Module, images: Tensor, labels: Tensor) -> tuple[float, float]:
    logits = model(images)
    accuracy = (logits.argmax(1) == labels).float().mean()
    return float(accuracy), float(nn.functional.cross_entropy(logits, labels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder of uncompressed Fashion-MNIST files")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--clients", type=int, default=10, help="in each round")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    if arguments.device != "cpu":  # It slows every call a little.
        torch.set_default_device(arguments.device)

    images, labels = read_split(arguments.data, "train")
    test_images, test_labels = read_split(arguments.data, "t10k")
    test_images = test_images / 255
    shards = torch.randperm(len(labels)).view(CLIENTS, -1)
    model = nn.Sequential(
        nn.Linear(784, 200), nn.ReLU(), nn.Linear(200, 200), nn.ReLU(), nn.Linear(200, 10)
    )
    weights = [parameter.detach() for parameter in model.parameters()]

    accuracy, _ = evaluate(model, test_images, test_labels)
    for _ in range(ROUNDS):
        server = [weight.clone() for weight in weights]
        mean = [torch.zeros_like(weight) for weight in weights]
        for shard in shards[torch.randperm(CLIENTS)[: arguments.clients]]:
            order = shard[torch.randperm(len(shard))]
            torch._foreach_copy_(weights, server)
            train_client(model, images[order] / 255, labels[order])
            torch._foreach_add_(mean, weights, alpha=1 / arguments.clients)
        torch._foreach_copy_(weights, mean)
        accuracy, _ = evaluate(model, test_images, test_labels)
    print(f"{accuracy:.4f}")


if __name__ == "__main__":
    main()
