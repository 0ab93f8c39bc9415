"""The job of configs/uneven.yaml in PyTorch: a client at a time, or all at once under vmap.

Both ways draw the same clients and minibatches, so they end with the same model.
"""

import argparse
import json
import time
from pathlib import Path

import torch
from federated_jobs import Data, Job, make_model, train_round
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap


def round_under_vmap(job: Job, model: nn.Module, data: Data, clients: list[int]) -> None:
    """The largest clients come first, so those that still train are always the first few."""

    def mean_loss(weights: dict[str, Tensor], images: Tensor, labels: Tensor) -> Tensor:
        logits = functional_call(model, weights, images)
        return nn.functional.cross_entropy(logits, labels, ignore_index=-1)

    shards = [data.shards[client] for client in clients]
    orders = [shard[torch.randperm(len(shard))] for shard in shards]
    rows = nn.utils.rnn.pad_sequence(orders, batch_first=True, padding_value=-1)
    server = {name: weight.detach() for name, weight in model.named_parameters()}
    stacked = {
        name: each.expand(len(clients), *each.shape).clone() for name, each in server.items()
    }
    for first in range(0, rows.size(1), job.batch_size):
        training = sum(len(shard) > first for shard in shards)
        batch = rows[:training, first : first + job.batch_size]
        weights = {name: each[:training] for name, each in stacked.items()}
        labels = data.labels[batch].masked_fill(batch < 0, -1)
        gradients = vmap(grad(mean_loss))(weights, data.images[batch] / 255, labels)
        torch._foreach_add_(list(weights.values()), list(gradients.values()), alpha=-job.lr)
    counts = (rows >= 0).sum(1)
    for name, each in stacked.items():
        server[name].copy_(torch.tensordot(counts / counts.sum(), each, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder of uncompressed Fashion-MNIST files")
    parser.add_argument("partition", type=Path, help="Starling's partition.csv")
    parser.add_argument("--model", choices=("2nn", "lenet"), default="2nn")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--clients", type=int, default=100, help="in each round")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--vmap", action="store_true")
    arguments = parser.parse_args()
    # Starling is timed on one thread, and without TF32.
    torch.set_num_threads(1)
    torch.backends.cudnn.allow_tf32 = False
    job = Job(arguments.model, arguments.rounds, 100, arguments.clients, batch_size=32, lr=0.05)
    with torch.device(arguments.device):
        data = Data(job, arguments.data, arguments.partition)
    one_round = round_under_vmap if arguments.vmap else train_round

    def play(rounds: int) -> dict[str, float]:
        start = time.perf_counter()
        model = make_model(job).to(arguments.device)
        data.evaluate(model)
        for _ in range(rounds):
            clients = torch.randperm(job.clients)[: job.per_round].tolist()
            one_round(job, model, data, sorted(clients, key=lambda each: -len(data.shards[each])))
        accuracy, loss = data.evaluate(model)
        return {"seconds": time.perf_counter() - start, "accuracy": accuracy, "loss": loss}

    play(1)
    print(json.dumps(play(job.rounds)))


if __name__ == "__main__":
    main()
