"""Calls the fit of docs/python/plain.py from a plain loop, and prints the seconds and the accuracy."""

import runpy
import time
from pathlib import Path
from typing import Any

import torch
from federated_jobs import JOBS, Data, Job, argument_parser, resident, train_round

import starling


def main() -> None:
    given = argument_parser(__doc__).parse_args()
    torch.set_num_threads(given.threads)
    client: Any = runpy.run_path(str(Path(__file__).resolve().parents[3] / "docs/python/plain.py"))[
        "Plain"
    ]()

    def train(job: Job, model: torch.nn.Module, data: Data, number: int) -> None:
        x, y = (torch.split(each, job.batch_size) for each in data.shuffled(number))
        client.fit(model, zip(x, y, strict=True), starling.EagerRound(0, len(y), job.lr))

    start, job = time.perf_counter(), JOBS[given.job]
    data, model = resident(job, given.data, None)
    accuracy, _ = data.evaluate(model)
    for _ in range(job.rounds):
        train_round(job, model, data, torch.randperm(job.clients)[: job.per_round].tolist(), train)
        accuracy, _ = data.evaluate(model)
    print(time.perf_counter() - start, accuracy)


if __name__ == "__main__":
    main()
