"""FedAvg as a plain PyTorch loop, to time Starling against."""

import torch
from federated_jobs import JOBS, argument_parser, resident, train_round


def main() -> None:
    arguments = argument_parser(__doc__).parse_args()
    torch.set_num_threads(arguments.threads)

    job = JOBS[arguments.job]
    data, model = resident(job, arguments.data, arguments.partition)
    accuracy, _ = data.evaluate(model)
    for rounds_left in reversed(range(job.rounds)):
        train_round(job, model, data, torch.randperm(job.clients)[: job.per_round].tolist())
        if job.evaluates_each_round or rounds_left == 0:
            accuracy, _ = data.evaluate(model)
    print(f"{accuracy:.4f}")


if __name__ == "__main__":
    main()
