"""The methods of configs/methods.yaml, and FlexLoRA, as plain PyTorch loops with their defaults."""

import copy
import statistics
from collections.abc import Callable, Iterable, Iterator

import torch
from federated_jobs import JOBS, Data, argument_parser, as_inputs, make_model
from torch import Tensor, nn
from torch.nn import functional

JOB = JOBS["methods"]
CLIENTS, ROUNDS, PUBLIC, RANKS = range(JOB.clients), range(JOB.rounds), 1200, (2, 4, 8)
Batches = Iterable[tuple[Tensor, Tensor]]
Loss = Callable[[nn.Sequential, Tensor, Tensor], Tensor]


def plain(net: nn.Sequential, x: Tensor, y: Tensor) -> Tensor:
    return functional.cross_entropy(net(x), y)


def weights(net: nn.Module) -> list[Tensor]:
    return [each for each in net.parameters() if each.requires_grad]


def gradient(net: nn.Module, loss: Tensor) -> list[Tensor]:
    return list(torch.autograd.grad(loss, weights(net)))


@torch.no_grad()
def add(own: list[Tensor], others: list[Tensor], factor: float) -> None:
    torch._foreach_add_(own, others, alpha=factor)


def trained(
    start: nn.Sequential, batches: Batches, loss: Loss = plain, lr: float = JOB.lr
) -> nn.Sequential:
    own = weights(net := copy.deepcopy(start))
    for x, y in batches:
        add(own, list(torch.autograd.grad(loss(net, x, y), own)), -lr)
    return net


@torch.no_grad()
def mean_of(nets: list[nn.Sequential]) -> nn.Sequential:
    for other in nets[1:]:
        add(weights(nets[0]), weights(other), 1)
    torch._foreach_div_(weights(nets[0]), len(nets))
    return nets[0]


def features(net: nn.Sequential, x: Tensor) -> Tensor:
    for layer in list(net)[:-1]:
        x = layer(x)
    return x


class World:
    """Each of its methods trains, and gives the models that are scored."""

    def __init__(self, data: Data) -> None:
        self.data, self.public = data, (as_inputs(data.images[-PUBLIC:]), data.labels[-PUBLIC:])

    def batches(self, client: int) -> Batches:
        x, y = (torch.split(each, JOB.batch_size) for each in self.data.shuffled(client))
        return zip(x, y, strict=True)

    def public_batches(self, targets: Tensor, epochs: int = 1) -> Iterator[tuple[Tensor, Tensor]]:
        for _ in range(epochs):
            for rows in torch.split(torch.randperm(PUBLIC), JOB.batch_size):
                yield self.public[0][rows], targets[rows]

    @torch.no_grad()
    def consensus(self, nets: list[nn.Sequential]) -> Tensor:
        return torch.stack([net(self.public[0]) for net in nets]).mean(0)

    def averaged(
        self, net: nn.Sequential, train: Callable[[nn.Sequential, int], nn.Sequential]
    ) -> list[nn.Sequential]:
        for _ in ROUNDS:
            net = mean_of([train(net, client) for client in CLIENTS])
        return [net]

    def moon(self, net: nn.Sequential) -> list[nn.Sequential]:
        last: dict[int, nn.Sequential] = {}

        def train(server: nn.Sequential, client: int) -> nn.Sequential:
            def loss(own: nn.Sequential, x: Tensor, y: Tensor) -> Tensor:
                with torch.no_grad():
                    others = torch.stack(
                        [features(each, x) for each in (server, last.get(client, server))]
                    )
                hidden = features(own, x)
                odds = (functional.cosine_similarity(hidden, others, 2) / 0.5).log_softmax(0)
                return functional.cross_entropy(own[-1](hidden), y) - odds[0].mean()

            last[client] = trained(server, self.batches(client), loss)
            return copy.deepcopy(last[client])

        return self.averaged(net, train)

    def fedlc(self, net: nn.Sequential) -> list[nn.Sequential]:
        def train(server: nn.Sequential, client: int) -> nn.Sequential:
            margins = self.data.labels[self.data.shards[client]].bincount() ** -0.25
            return trained(
                server,
                self.batches(client),
                lambda own, x, y: functional.cross_entropy(own(x) - margins, y),
            )

        return self.averaged(net, train)

    def fedsam(self, net: nn.Sequential) -> list[nn.Sequential]:
        def train(server: nn.Sequential, client: int) -> nn.Sequential:
            own = copy.deepcopy(server)
            for x, y in self.batches(client):
                slope = gradient(own, plain(own, x, y))
                climb = 0.05 / float(nn.utils.get_total_norm(slope))
                add(weights(own), slope, climb)
                above = gradient(own, plain(own, x, y))
                add(weights(own), slope, -climb)
                add(weights(own), above, -JOB.lr)
            return own

        return self.averaged(net, train)

    def feddyn(self, net: nn.Sequential) -> list[nn.Sequential]:
        drifts = [[torch.zeros_like(each) for each in weights(net)] for _ in CLIENTS]

        def train(client: int) -> nn.Sequential:
            own = copy.deepcopy(net)
            add(drifts[client], weights(net), -1)
            for x, y in self.batches(client):
                slope = gradient(own, plain(own, x, y))
                add(slope, weights(own), 0.01)
                add(slope, drifts[client], 0.01)
                add(weights(own), slope, -JOB.lr)
            add(drifts[client], weights(own), 1)
            return own

        for _ in ROUNDS:
            net = mean_of([train(client) for client in CLIENTS])
            for drift in drifts:
                add(weights(net), drift, 1 / JOB.clients)
        return [net]

    def fedproto(self, net: nn.Sequential) -> list[nn.Sequential]:
        nets, shared, sums = [net] * JOB.clients, None, torch.zeros(10, 200)

        def loss(own: nn.Sequential, x: Tensor, y: Tensor) -> Tensor:
            sums.index_add_(0, y, (hidden := features(own, x)).detach())
            pull = 0 if shared is None else functional.mse_loss(hidden, shared[y])
            return functional.cross_entropy(own[-1](hidden), y) + pull

        for _ in ROUNDS:
            uploads = []
            for client in CLIENTS:
                sums.zero_()
                nets[client] = trained(nets[client], self.batches(client), loss)
                uploads.append(
                    sums / self.data.labels[self.data.shards[client]].bincount()[:, None]
                )
            shared = torch.stack(uploads).mean(0)
        return nets

    def feddf(self, net: nn.Sequential) -> list[nn.Sequential]:
        for _ in ROUNDS:
            nets = [trained(net, self.batches(client)) for client in CLIENTS]
            batches = self.public_batches(self.consensus(nets).softmax(1), epochs=3)
            adam = torch.optim.Adam((net := mean_of(nets)).parameters(), 0.001, fused=True)
            for _, (x, soft) in zip(range(100), batches, strict=False):
                adam.zero_grad()
                torch.autograd.backward(plain(net, x, soft))
                adam.step()
            adam.zero_grad()
        return [net]

    def fedmd(self, net: nn.Sequential) -> list[nn.Sequential]:
        def digest(own: nn.Sequential, x: Tensor, logits: Tensor) -> Tensor:
            return functional.l1_loss(own(x), logits)

        nets, targets = [net] * JOB.clients, self.public[1]
        for number in ROUNDS:
            nets = [
                trained(own, self.public_batches(targets), digest if number else plain)
                for own in nets
            ]
            nets = [trained(own, self.batches(client)) for client, own in enumerate(nets)]
            targets = self.consensus(nets)
        return nets

    def ifca(self, net: nn.Sequential) -> list[nn.Sequential]:
        models = [net, copy.deepcopy(net)]
        for layer in models[1]:
            getattr(layer, "reset_parameters", lambda: None)()
        for _ in ROUNDS:
            with torch.no_grad():
                shares = map(self.data.shuffled, CLIENTS)
                chosen = [int(plain(models[1], *own) < plain(models[0], *own)) for own in shares]
            for cluster in set(chosen):
                members = [client for client in CLIENTS if chosen[client] == cluster]
                models[cluster] = mean_of(
                    [trained(models[cluster], self.batches(each)) for each in members]
                )
        return [models[cluster] for cluster in chosen]

    def split_learning(self, net: nn.Sequential) -> list[nn.Sequential]:
        """Without a network, it is one model that visits each client."""
        for _ in ROUNDS:
            for client in CLIENTS:
                net = trained(net, self.batches(client))
        return [net]

    def flexlora(self, net: nn.Sequential) -> list[nn.Sequential]:
        def train(client: int) -> nn.Sequential:
            (a, b, *_), rank = weights(own := copy.deepcopy(net)), RANKS[client % len(RANKS)]
            a.data[rank:], b.data[:, rank:] = 0, 0
            return trained(own, self.batches(client), lr=JOBS["lora"].lr)

        for _ in ROUNDS:
            nets = [train(client) for client in CLIENTS]
            product = torch.stack([b.data @ a.data for a, b, *_ in map(weights, nets)]).mean(0)
            u, s, vh = torch.linalg.svd(product, full_matrices=False)
            a, b, *_ = weights(net := mean_of(nets))
            a.data, b.data = vh[: len(a)].contiguous(), (u * s)[:, : len(a)].contiguous()
        return [net]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--method", required=True)
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    data = Data(JOB, given.data, None)
    net = make_model(JOBS["lora"] if given.method == "flexlora" else JOB)
    nets = getattr(World(data), given.method.replace("-", "_"))(net)
    print(f"{statistics.mean(data.evaluate(each)[0] for each in nets):.4f}")


if __name__ == "__main__":
    main()
