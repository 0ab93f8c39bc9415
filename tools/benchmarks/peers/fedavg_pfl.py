"""FedAvg in pfl, to time Starling against. With --workers 2, two processes share each round."""

# mypy: allow-subclassing-any

import os
from collections.abc import Iterator
from functools import partial

import torch
from federated_jobs import JOBS, Data, Job, argument_parser, resident
from torch import Tensor, nn

WORKER_ADDRESSES = "127.0.0.1:29501,127.0.0.1:29502"  # compare.py gives it a network of its own.


class Learner(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.network(images), labels)

    def metrics(self, _images: Tensor, _labels: Tensor) -> dict[str, float]:
        """pfl scores clients in its first round, which the job does not ask for."""
        return {}


def cohorts(job: Job) -> Iterator[int]:
    """Every worker draws the same clients."""
    generator = torch.Generator().manual_seed(0)
    while True:
        yield from torch.randperm(job.clients, generator=generator)[: job.per_round].tolist()


def simulate(job: Job, data: Data, network: nn.Module, evaluates: bool) -> float:
    # Here, since pfl reads the worker's rank from the environment as it is imported.
    from pfl.aggregate.simulate import SimulatedBackend
    from pfl.aggregate.weighting import WeightByDatapoints
    from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
    from pfl.callback.base import TrainingProcessCallback
    from pfl.data.dataset import Dataset
    from pfl.data.federated_dataset import FederatedDataset
    from pfl.hyperparam import NNTrainHyperParams
    from pfl.metrics import Metrics
    from pfl.model.pytorch import PyTorchModel

    accuracies = [data.evaluate(network)[0] if evaluates else 0]

    class Evaluation(TrainingProcessCallback):
        def after_central_iteration(self, *_: object, **__: object) -> tuple[bool, Metrics]:
            if evaluates and job.evaluates_each_round:
                accuracies.append(data.evaluate(network)[0])
            return False, Metrics()

    weights = {client: len(shard) for client, shard in enumerate(data.shards)}
    clients = FederatedDataset(
        lambda client: Dataset(data.shuffled(client)), partial(next, cohorts(job)), weights
    )
    local = partial(torch.optim.SGD, momentum=job.momentum, weight_decay=job.l2, foreach=True)
    FederatedAveraging().run(
        NNAlgorithmParams(job.rounds, job.rounds, job.per_round, val_cohort_size=None),
        SimulatedBackend(clients, None, [WeightByDatapoints()]),
        PyTorchModel(Learner(network), local, torch.optim.SGD(network.parameters(), lr=1)),
        NNTrainHyperParams(job.batch_size, job.epochs, job.lr),
        callbacks=[Evaluation()],
        send_metrics_to_platform=False,
    )
    if evaluates and not job.evaluates_each_round:
        accuracies.append(data.evaluate(network)[0])
    return accuracies[-1]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--workers", type=int, choices=(1, 2), default=1)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    is_first = arguments.workers == 1 or os.fork() != 0
    if arguments.workers == 2:
        os.environ["PFL_WORKER_ADDRESSES"] = WORKER_ADDRESSES
        os.environ["PFL_WORKER_RANK"] = "0" if is_first else "1"
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    job = JOBS[arguments.job]
    accuracy = simulate(job, *resident(job, arguments.data, arguments.partition), is_first)
    if is_first:
        print(f"{accuracy:.4f}")


if __name__ == "__main__":
    main()
