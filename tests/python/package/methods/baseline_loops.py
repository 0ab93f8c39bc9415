"""The published methods as plain PyTorch loops in float64, written from the papers' equations."""

import copy
from collections import OrderedDict

import torch
import torch.nn.functional as F  # noqa: N812
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

CLASSES, FEATURES, HIDDEN, ROUNDS = 4, 6, 5, 3
LR, MOMENTUM, L2 = 0.1, 0.5, 0.01


def network(width=9, seed=0):
    torch.manual_seed(seed)
    layers = [nn.Linear(FEATURES, width), nn.Tanh(), nn.Linear(width, HIDDEN), nn.Tanh()]
    parts = OrderedDict(encoder=nn.Sequential(*layers), head=nn.Linear(HIDDEN, CLASSES))
    return nn.Sequential(parts).double()


class Adapted(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.base = nn.Linear(FEATURES, 8).requires_grad_(False)
        self.lora_A, self.lora_B = nn.Linear(FEATURES, 3, False), nn.Linear(3, 8, False)
        self.head = nn.Linear(8, CLASSES)
        self.double()

    def forward(self, x):
        return self.head((self.base(x) + self.lora_B(self.lora_A(x))).tanh())


def examples(count, labels, seed):
    """The features are such as float32 holds exactly, as the engine stores them."""
    draws = torch.Generator().manual_seed(seed)
    y = torch.tensor(labels)[torch.arange(count) % len(labels)]
    x = torch.randn(count, FEATURES, generator=draws) + F.one_hot(y, FEATURES)
    return x.double(), y


CLIENTS = [examples(20, [0, 1, 1], 1), examples(13, [1, 2, 3, 3], 2), examples(17, [0, 2, 3], 3)]
COUNTS = [len(y) for _, y in CLIENTS]
PUBLIC, TEST = examples(7, [0, 1, 2, 3], 4), examples(40, [0, 1, 2, 3], 5)


def flat(net):
    return torch.cat([each.detach().flatten() for each in net.parameters()])


def with_numbers(net, numbers):
    vector_to_parameters(numbers.clone(), (net := copy.deepcopy(net)).parameters())
    return net


def mean_of(nets, weights):
    total = sum(flat(net) * weight for net, weight in zip(nets, weights, strict=True))
    return with_numbers(nets[0], total / sum(weights))


def sgd(net):
    trained = [each for each in net.parameters() if each.requires_grad]
    return torch.optim.SGD(trained, LR, MOMENTUM, weight_decay=L2)


def plain(net, x, y):
    return F.cross_entropy(net(x), y)


def steps(net, optimizer, batches, loss=plain):
    for x, y in batches:
        optimizer.zero_grad()
        loss(net, x, y).backward()
        optimizer.step()
    return net


def trained(start, batches, loss=plain):
    return steps(net := copy.deepcopy(start), sgd(net), batches, loss)


def averaged(rounds, train):
    """`rounds` has each client's minibatches in each round."""
    server = network()
    for batches in rounds:
        server = mean_of([train(server, k, own) for k, own in enumerate(batches)], COUNTS)
    return server


def moon(rounds, mu=1.0, temperature=0.5):
    last = {}

    def train(server, k, batches):
        def loss(net, x, y):
            near, far = (
                (F.cosine_similarity(net.encoder(x), other.encoder(x).detach()) / temperature).exp()
                for other in (server, last.get(k, server))
            )
            return plain(net, x, y) - mu * (near / (near + far)).log().mean()

        last[k] = trained(server, batches, loss)
        return last[k]

    return averaged(rounds, train)


def fedlc(rounds, tau):
    def train(server, k, batches):
        counts = CLIENTS[k][1].bincount(minlength=CLASSES).double().clamp_min(1e-8)
        margins = tau * counts**-0.25
        return trained(server, batches, lambda net, x, y: F.cross_entropy(net(x) - margins, y))

    return averaged(rounds, train)


def fedsam(rounds, rho):
    def gradient(net, x, y):
        return torch.autograd.grad(plain(net, x, y), list(net.parameters()))

    def train(server, _, batches):
        optimizer = sgd(net := copy.deepcopy(server))
        for x, y in batches:
            slope = parameters_to_vector(gradient(net, x, y))
            above = with_numbers(net, flat(net) + rho * slope / slope.norm())
            for parameter, own in zip(net.parameters(), gradient(above, x, y), strict=True):
                parameter.grad = own
            optimizer.step()
        return net

    return averaged(rounds, train)


def feddyn(rounds, alpha):
    server = network()
    slopes, h = [0 * flat(server) for _ in CLIENTS], 0

    def train(k, batches):
        def loss(net, x, y):
            w = parameters_to_vector(net.parameters())
            return plain(net, x, y) - slopes[k] @ w + alpha / 2 * (w - flat(server)).square().sum()

        own = flat(trained(server, batches, loss))
        slopes[k] = slopes[k] - alpha * (own - flat(server))
        return own

    for batches in rounds:
        mean = torch.stack([train(k, own) for k, own in enumerate(batches)]).mean(0)
        h = h - alpha * (mean - flat(server))
        server = with_numbers(server, mean - h / alpha)
    return server


def fedproto(rounds, nets, weight=1.0):
    shared = {}

    def train(k, batches):
        seen = {}

        def loss(net, x, y):
            features = net.encoder(x)
            pairs = list(zip(y.tolist(), features.detach(), strict=True))
            for label, row in pairs:
                seen.setdefault(label, []).append(row)
            goals = torch.stack([shared.get(label, row) for label, row in pairs])
            return plain(net, x, y) + weight * F.mse_loss(features, goals)

        nets[k] = trained(nets[k], batches, loss)
        return {label: torch.stack(rows).mean(0) for label, rows in seen.items()}

    for batches in rounds:
        uploads = [train(k, own) for k, own in enumerate(batches)]
        for label in range(CLASSES):
            shared[label] = torch.stack([own[label] for own in uploads if label in own]).mean(0)
    return nets


def feddf(rounds, starts, kinds, server_steps, server_lr):
    """Client k has the architecture `kinds[k]`, and `starts` has a model of each."""
    for batches in rounds:
        nets = [trained(starts[kind], own) for kind, own in zip(kinds, batches, strict=True)]
        soft = torch.stack([net(PUBLIC[0]) for net in nets]).mean(0).softmax(1).detach()

        def loss(net, x, _, soft=soft):
            return F.kl_div(net(x).log_softmax(1), soft, reduction="batchmean")

        for kind in range(len(starts)):
            own = [k for k in range(len(nets)) if kinds[k] == kind]
            mean = mean_of([nets[k] for k in own], [COUNTS[k] for k in own])
            adam = torch.optim.Adam(mean.parameters(), server_lr)
            starts[kind] = steps(mean, adam, [PUBLIC] * server_steps, loss)
    return starts


def fedmd(rounds, nets, digest_epochs):
    digest = plain
    for batches in rounds:
        for net, own in zip(nets, batches, strict=True):
            steps(net, optimizer := sgd(net), [PUBLIC] * digest_epochs, digest)
            steps(net, optimizer, own)
        consensus = torch.stack([net(PUBLIC[0]) for net in nets]).mean(0).detach()

        def digest(net, x, _, consensus=consensus):
            return F.l1_loss(net(x), consensus)

    return nets


def ifca(rounds, models):
    """Gives the model of the cluster that each client chose last."""
    for batches in rounds:
        losses = torch.stack([torch.stack([plain(net, *own) for net in models]) for own in CLIENTS])
        chosen = losses.argmin(1).tolist()
        for cluster in set(chosen):
            own = [k for k in range(len(CLIENTS)) if chosen[k] == cluster]
            nets = [trained(models[cluster], batches[k]) for k in own]
            models[cluster] = mean_of(nets, [COUNTS[k] for k in own])
    return [models[cluster] for cluster in chosen], chosen


def split_learning(turns):
    """Each turn is a client and its minibatches. Its optimizer stays with it, as the body moves."""
    net = network()
    of_head, of_bodies = sgd(net.head), [sgd(net.encoder) for _ in CLIENTS]
    for k, batches in turns:
        for x, y in batches:
            net.zero_grad()
            activations = net.encoder(x)
            sent = activations.detach().requires_grad_()
            F.cross_entropy(net.head(sent), y).backward()
            of_head.step()
            activations.backward(sent.grad)
            of_bodies[k].step()
    return net


def flexlora(rounds, ranks):
    server = Adapted()
    for batches in rounds:
        nets = []
        for rank, own in zip(ranks, batches, strict=True):
            cut = copy.deepcopy(server)
            cut.lora_A.weight = nn.Parameter(cut.lora_A.weight[:rank].detach())
            cut.lora_B.weight = nn.Parameter(cut.lora_B.weight[:, :rank].detach())
            nets.append(trained(cut, own))
        products = [net.lora_B.weight @ net.lora_A.weight for net in nets]
        mean = sum(each * count for each, count in zip(products, COUNTS, strict=True)) / sum(COUNTS)
        u, s, vh = torch.linalg.svd(mean.detach())
        server.lora_B.weight.data, server.lora_A.weight.data = u[:, :3] * s[:3], vh[:3]
        server.head = mean_of([net.head for net in nets], COUNTS)
    return server
