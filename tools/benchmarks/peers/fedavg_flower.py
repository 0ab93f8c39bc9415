"""FedAvg in Flower's simulation engine, to time Starling against. It also times its own call.

Ray listens on every interface, so compare.py runs this in a network namespace with only loopback.
"""

# mypy: allow-untyped-decorators

import logging
import time

import torch
from federated_jobs import JOBS, argument_parser, resident, train_client
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation


def main() -> None:
    arguments = argument_parser(__doc__).parse_args()
    job = JOBS[arguments.job]
    client_app, server_app = ClientApp(), ServerApp()
    logging.getLogger("flwr").setLevel(logging.ERROR)
    accuracies = []

    @client_app.train()
    def train(message: Message, context: Context) -> Message:
        torch.set_num_threads(arguments.threads)
        data, model = resident(job, arguments.data, arguments.partition)
        client = int(context.node_config["partition-id"])
        model.load_state_dict(message.content["arrays"].to_torch_state_dict())
        train_client(job, model, data, client)
        reply = {
            "arrays": ArrayRecord(model.state_dict()),
            "metrics": MetricRecord({"num-examples": len(data.shards[client])}),
        }
        return Message(RecordDict(reply), reply_to=message)

    @server_app.main()
    def serve(grid: Grid, _: Context) -> None:
        data, model = resident(job, arguments.data, arguments.partition)
        grid.pull_interval = 0.02  # The default of 0.1 s would idle away part of each round.

        def evaluate(_: int, arrays: ArrayRecord) -> MetricRecord:
            model.load_state_dict(arrays.to_torch_state_dict())
            return MetricRecord({"accuracy": data.evaluate(model)[0]})

        strategy = FedAvg(
            fraction_train=job.per_round / job.clients,
            fraction_evaluate=0,
            min_train_nodes=job.per_round,
            min_available_nodes=job.clients,
        )
        result = strategy.start(
            grid, ArrayRecord(model.state_dict()), job.rounds, evaluate_fn=evaluate
        )
        accuracies.append(result.evaluate_metrics_serverapp[job.rounds]["accuracy"])

    start = time.perf_counter()
    run_simulation(
        server_app,
        client_app,
        job.clients,
        backend_config={
            "client_resources": {"num_cpus": arguments.threads, "num_gpus": 0},
            "init_args": {"num_cpus": 2, "_node_ip_address": "127.0.0.1", "log_to_driver": False},
        },
    )
    print(time.perf_counter() - start, f"{accuracies[0]:.4f}")


if __name__ == "__main__":
    main()
