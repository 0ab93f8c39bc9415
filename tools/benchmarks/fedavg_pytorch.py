"""FedAvg as a plain PyTorch loop, to time Starling against."""

import torch
from federated_jobs import JOBS, argument_parser, resident, train_client


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--clients", type=int, help="in each round")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    if arguments.device != "cpu":  # It slows every call a little.
        torch.set_default_device(arguments.device)

    job = JOBS[arguments.job]
    data, model = resident(job, arguments.data, arguments.partition)
    weights = [parameter.detach() for parameter in model.parameters()]
    accuracy, _ = data.evaluate(model)
    for _ in range(job.rounds):
        server = [weight.clone() for weight in weights]
        mean = [torch.zeros_like(weight) for weight in weights]
        clients = torch.randperm(job.clients)[: arguments.clients or job.per_round].tolist()
        examples = sum(len(data.shards[client]) for client in clients)
        for client in clients:
            torch._foreach_copy_(weights, server)
            train_client(job, model, data, client)
            torch._foreach_add_(mean, weights, alpha=len(data.shards[client]) / examples)
        torch._foreach_copy_(weights, mean)
        accuracy, _ = data.evaluate(model)
    print(f"{accuracy:.4f}")


if __name__ == "__main__":
    main()
