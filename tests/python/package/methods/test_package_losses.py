"""Losses of one's own, tensors, and the keys of ordinary training."""

import copy
import random

import baseline_loops as loops
import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from baseline_loops import CLIENTS, PUBLIC, TEST, flat, network, plain
from own_steps import (
    BATCHES,
    TRAIN,
    WORLD,
    assert_agrees,
    assert_trains_on,
    minibatches,
    profile_of,
    run,
)
from package_worlds import FEDERATED, WALKING, assert_same
from torch import nn

import starling

pytestmark = pytest.mark.usefixtures("program")


def client_of(function):
    """Its loss gets the server's model and a float after the batch."""
    loss = starling.loss(function)

    @starling.strategy("own-loss")
    class OwnLoss(starling.Client):
        async def fit(self, round):
            return await round.train(loss=loss(round.model, 2.0))

    return "own-loss"


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.view_as(x)

    @staticmethod
    def backward(context, gradient):
        return -0.5 * gradient


def distil(model, batch, teacher, heat):
    logits, soft = model(batch.x), (teacher(batch.x) / heat).softmax(1)
    return F.cross_entropy(logits, batch.y) + F.cross_entropy(logits / heat, soft)


def proximal(model, batch, start, weight):
    pairs = zip(model.parameters(), start.parameters(), strict=True)
    return F.cross_entropy(model(batch.x), batch.y) + weight * sum(
        (a - b.detach()).square().sum() for a, b in pairs
    )


def mixup(model, batch, _, alpha):
    both = model(torch.cat([batch.x, batch.x / alpha + batch.x.flip(0) * (1 - 1 / alpha)]))
    return F.cross_entropy(both, batch.y.repeat(2), reduction="sum") / len(batch.x)


def smoothed(model, batch, _, share):
    return F.cross_entropy(model(batch.x), batch.y, label_smoothing=share / 10)


def pairs(model, batch, _, heat):
    logits = model(batch.x)
    likeness = (logits @ logits.T / heat).log_softmax(1)
    return F.cross_entropy(logits, batch.y) - (likeness * (batch.y == batch.y[:, None])).mean()


def masked(model, batch, _, weight):
    logits = model(batch.x)
    return F.cross_entropy(logits, batch.y) + weight * logits[batch.y == 1].square().sum() / 100


def by_label(model, batch, teacher, weight):
    logits, known = model(batch.x), teacher(batch.x).detach()
    gaps = [
        (logits[batch.y == label].mean(0) - known[batch.y == label].mean(0)).square().sum()
        for label in batch.y.unique().tolist()
    ]
    return F.cross_entropy(logits, batch.y) + weight * sum(gaps)


def own_backward(model, batch, _, weight):
    logits = model(batch.x)
    return F.cross_entropy(logits, batch.y) + weight * Reversed.apply(logits).square().mean() / 20


def hooked(model, batch, _, bound):
    (logits := model(batch.x)).register_hook(
        lambda gradient: gradient.clamp(-bound / 50, bound / 50)
    )
    return F.cross_entropy(logits, batch.y)


def penalty(model, batch, _, weight):
    loss = F.cross_entropy(model(x := batch.x.clone().requires_grad_()), batch.y)
    return loss + weight * torch.autograd.grad(loss, x, create_graph=True)[0].square().sum()


def flatness(model, batch, _, weight):
    loss = F.cross_entropy(model(batch.x), batch.y)
    slopes = torch.autograd.grad(loss, list(model.parameters()), create_graph=True)
    return loss + weight * sum(each.square().sum() for each in slopes) / 10


class Pair:
    def __init__(self, x, y):
        self.x, self.y = x, y


@pytest.mark.parametrize(
    ("function", "why"),
    [
        *[(each, "") for each in (distil, proximal, mixup, smoothed, pairs, masked)],
        (by_label, "cannot be turned into a graph"),
        (own_backward, "has a backward pass of its own"),
        (hooked, "has a hook on a gradient"),
        (penalty, "takes a gradient itself"),
        (flatness, "takes a gradient itself"),
    ],
)
@pytest.mark.parametrize("batch", [False, True])
def test_a_loss_trains_as_it_does_in_pytorch_and_the_profile_says_if_python_ran_it(
    function, why, batch
):
    results = run(
        client_of(function), {"profile": True}, runtime={"dtype": "float64", "batch": batch}
    )
    assert_trains_on(
        results,
        lambda net, x, y, start: function(
            net, Pair(x, y), copy.deepcopy(start).requires_grad_(False), 2.0
        ),
    )
    assert (f"the loss {function.__name__} {why}" in profile_of(results)) == bool(why)


def test_a_loss_is_charged_the_flops_of_every_pass():
    def spent(strategy):
        results = run(
            strategy,
            devices={"count": 3, "step_time": "1s"},
            train={"batch_size": "full"},
            stop={"rounds": 1},
        )
        return results.summary["flops"][0], results.summary["time_s"][0]

    layers, examples = [6 * 9, 9 * 5, 5 * 4], sum(loops.COUNTS)
    forward = 2 * sum(layers)
    gradient = 3 * forward - 2 * layers[0]
    assert spent("fedavg") == (examples * gradient, 1)
    assert spent(client_of(distil)) == (
        examples * (gradient + forward),
        pytest.approx(1 + forward / gradient),
    )
    assert spent(client_of(mixup))[0] == 2 * examples * gradient
    assert spent(client_of(pairs))[0] == examples * gradient + sum(
        3 * 2 * 4 * n * n for n in loops.COUNTS
    )
    assert spent(client_of(by_label))[0] == examples * (gradient + forward)


def test_a_loss_that_draws_repeats_on_any_threads_and_differs_by_seed():
    def in_python(model, batch, _, weight):
        return F.cross_entropy(
            model(batch.x + random.random() * torch.randn_like(batch.x)), batch.y
        )

    def compiled(model, batch, _, weight):
        return batch.loss(model(batch.x + torch.randn_like(batch.x)))

    for function in (in_python, compiled):
        config = FEDERATED | {
            "strategy": client_of(function),
            "train": {"batch_size": "full"},
            "model": "2nn",
        }
        one, other = (starling.run(config, threads=threads, report=False) for threads in (1, 3))
        assert_same(one, other)
        assert (
            one.accuracy["loss"].iloc[-1]
            != starling.run(config | {"strategy": "fedavg"}, report=False).accuracy["loss"].iloc[-1]
        )


def test_a_loss_is_clipped_for_each_example_under_privacy():
    def same_as_the_task(model, batch, teacher, weight):
        return F.cross_entropy(model(batch.x) + 0 * teacher(batch.x), batch.y)

    private = {"privacy": {"level": "example", "clip": 0.3, "noise": 0.7}}
    own, usual = run(client_of(same_as_the_task), **private), run("fedavg", **private)
    (expected := network()).load_state_dict(usual.state_dict(device="server"))
    assert_agrees(own.state_dict(device="server"), expected)
    assert own.summary["epsilon"][0] == usual.summary["epsilon"][0]


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda model, batch, *_: model(batch.x), ValueError, "one number"),
        (lambda model, batch, *_: 1.0, TypeError, "must give tensors, but gives float"),
        (lambda model, batch, *_: model.until("hed", batch.x).sum(), ValueError, "no layer 'hed'"),
        (
            lambda model, batch, *_: (model(batch.x) @ batch.x).sum(),
            RuntimeError,
            "shapes cannot be multiplied",
        ),
        (
            lambda model, batch, teacher, _: teacher(batch.x).sum(),
            starling.RunError,
            "no trained parameter",
        ),
    ],
)
def test_a_mistake_in_a_loss_is_named(function, error, words):
    with pytest.raises(error, match=words):
        run(client_of(function))


def test_an_exception_that_only_some_batch_meets_reaches_the_caller():
    def seldom(model, batch, *_):
        if batch.y.max().item() == 3:
            raise LookupError("a three")
        return model(batch.x).sum()

    with pytest.raises(LookupError, match="a three"):
        run(client_of(seldom))


def test_gradients_share_a_minibatch_and_hidden_values_are_reached_by_name():
    @starling.loss
    def halves(model, batch):
        return batch.loss(model.after("encoder.1", 2 * model.until("encoder.1", batch.x)))

    @starling.strategy("extragradient")
    class Extragradient(starling.Client):
        async def fit(self, round):
            model = round.model
            for _ in range(round.steps):
                batch = self.next_batch()
                ahead = model - round.lr * await self.gradient(model, batch, loss=halves)
                model = model - round.lr * await self.gradient(ahead, batch)
            return model

    def train(net, _, batches):
        def stepped(at, loss):
            slopes = torch.autograd.grad(loss, list(at.parameters()))
            return loops.with_numbers(
                net, flat(net) - loops.LR * torch.cat([each.flatten() for each in slopes])
            )

        for x, y in batches:
            ahead = stepped(
                net, F.cross_entropy(net.head(net.encoder[2:](2 * net.encoder[:2](x))), y)
            )
            net = stepped(ahead, plain(ahead, x, y))
        return net

    results = run("extragradient", train=BATCHES | {"lr": loops.LR})
    assert_agrees(results.state_dict(device="server"), loops.averaged(minibatches(), train))


def test_a_device_keeps_what_a_model_gives_on_its_own_and_on_public_examples():
    @starling.loss
    def losses(model, batch, offset):
        return F.cross_entropy(model(batch.x) + offset, batch.y, reduction="none"), batch.y

    seen = {}

    @starling.strategy("looking")
    class Looking(starling.Client):
        async def fit(self, round):
            each, labels = await self.compute(losses(torch.arange(4.0)), round.model)
            handles = [each, labels, round.model, starling.part_of(round.model, "head.*")]
            handles += [
                await self.outputs(round.model, public=True),
                await self.outputs(round.model, "features"),
            ]
            seen[self.id] = [self.read(handle) for handle in handles]
            return await round.train()

    run("looking", data=WORLD["data"] | {"public": PUBLIC}, stop={"rounds": 1})
    net, (x, y) = network(), CLIENTS[1]
    expected = [
        F.cross_entropy(net(x) + torch.arange(4), y, reduction="none"),
        y,
        net.state_dict(),
        flat(net.head),
        net(PUBLIC[0]),
        net.encoder(x),
    ]
    torch.testing.assert_close(seen[1], expected, rtol=0, atol=1e-12)


def test_a_server_trains_on_examples_of_its_own():
    @starling.strategy("tuning-server")
    class Tuning(starling.SynchronousServer):
        async def advance(self, change):
            self.model = self.model + change
            self.model = self.model - 0.5 * await self.gradient(self.model)

    server, data = network(), WORLD["data"] | {"server": PUBLIC}
    for batches in minibatches(data=data):
        server = loops.mean_of([loops.trained(server, own) for own in batches], loops.COUNTS)
        loops.steps(
            server, torch.optim.SGD(server.parameters(), 0.5, weight_decay=loops.L2), [PUBLIC]
        )
    assert_agrees(run("tuning-server", data=data).state_dict(device="server"), server)


def test_a_part_of_a_model_travels_at_its_own_length():
    @starling.message
    class Biases:
        numbers: starling.Tensor

    @starling.strategy("swap-biases")
    class SwapBiases(starling.Device):
        async def on_contact(self, contact):
            await self.train(steps=1)
            own = starling.part_of(self.model, "*bias")
            if theirs := await contact.swap(Biases(own)):
                self.model = starling.with_part(
                    self.model, starling.mean([own, theirs.numbers]), "*bias"
                )

    config = WALKING | {"strategy": "swap-biases", "output": {"transfers": True}}
    results = starling.run(config, report=False)
    swaps = results.table("transfers").query("kind == 'Biases' and outcome == 'delivered'")
    assert results.summary["payload_bytes"][0] == len(swaps) * 3 * 4 > 0
    assert_same(results, starling.run(config | {"runtime": {"pack_messages": True}}, report=False))
    assert starling.run(config, dry_run=True, report=False).communication.equals(
        results.communication
    )


def focal(output, target):
    each = F.cross_entropy(output, target, reduction="none")
    return ((1 - (-each).exp()) ** 2 * each).mean()


def hardest_half(output, target):
    each = F.cross_entropy(output, target, reduction="none")
    return torch.stack([loss for loss in each if loss >= each.median()]).mean()


WEIGHTS = torch.tensor([1, 2, 0.5, 3], dtype=torch.float64)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"label_smoothing": 0.2}, nn.CrossEntropyLoss(label_smoothing=0.2)),
        (
            {"class_weights": WEIGHTS, "label_smoothing": 0.2},
            nn.CrossEntropyLoss(WEIGHTS, label_smoothing=0.2),
        ),
        *[
            ({"loss": each}, each)
            for each in (nn.CrossEntropyLoss(WEIGHTS), nn.MultiMarginLoss(), focal, hardest_half)
        ],
    ],
)
def test_the_config_changes_the_training_loss_and_not_the_scores(keys, expected):
    results = run("fedavg", train=TRAIN | keys)
    assert_trains_on(results, lambda net, x, y, _: expected(net(x), y))
    (net := network()).load_state_dict(results.state_dict(device="server"))
    assert results.summary["loss"][0] == pytest.approx(plain(net, *TEST).item())


def test_balanced_weights_follow_each_devices_own_labels():
    def train(server, k, batches):
        loss = nn.CrossEntropyLoss(1 / CLIENTS[k][1].bincount(minlength=4).double().clamp_min(1))
        return loops.trained(server, batches, lambda net, x, y: loss(net(x), y))

    results = run("fedavg", train=TRAIN | {"class_weights": "balanced"})
    assert_agrees(results.state_dict(device="server"), loops.averaged(minibatches(), train))


@pytest.mark.parametrize(
    ("task", "loss"), [("regression", nn.HuberLoss(delta=0.3)), ("classification", nn.BCELoss())]
)
def test_a_loss_gets_one_output_and_its_target_in_the_same_shape(task, loss):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(6, 1), nn.Sigmoid()).double()
    x, y = TEST[0], TEST[1] % 2 if task == "classification" else TEST[1] / 4
    keys = {
        "task": task,
        "model": net,
        "data": {"train": (x, y), "test": (x, y)},
        "devices": {"count": 1},
    }
    results = run(
        "fedavg",
        **keys,
        train=TRAIN | {"batch_size": "full", "epochs": 9, "loss": loss},
        stop={"rounds": 1},
    )
    expected = loops.trained(net, [(x, y)] * 9, lambda net, x, y: loss(net(x)[:, 0], y.double()))
    assert_agrees(results.state_dict(device="server"), expected, net)


def test_rates_by_parameter_rmsprop_a_kept_optimizer_and_drop_last():
    rule = {"name": "rmsprop", "momentum": 0.3, "alpha": 0.9}
    keys = BATCHES | {"drop_last": True}
    results = run(
        "fedavg",
        train=keys
        | {"optimizer": rule, "lr": {"*": 0.01, "head.*": 0.002}, "keep_optimizer": True},
    )
    nets = [network() for _ in CLIENTS]
    groups = [
        [{"params": net.encoder.parameters()}, {"params": net.head.parameters(), "lr": 0.002}]
        for net in nets
    ]
    optimizers = [torch.optim.RMSprop(own, 0.01, alpha=0.9, momentum=0.3) for own in groups]

    def train(server, k, batches):
        assert [len(y) for _, y in batches] == [8] * 2 * (loops.COUNTS[k] // 8)
        nets[k].load_state_dict(server.state_dict())
        return loops.steps(nets[k], optimizers[k], batches)

    assert_agrees(
        results.state_dict(device="server"), loops.averaged(minibatches(train=keys), train)
    )


def test_a_validation_set_and_further_tests_are_scored_apart():
    further = {
        "validation": PUBLIC,
        "tests": {"shifted": (TEST[0] + 1, TEST[1]), "few": CLIENTS[0]},
    }
    results = run("fedavg", data=WORLD["data"] | further)
    assert_trains_on(results, lambda net, x, y, _: plain(net, x, y))
    (net := network()).load_state_dict(results.state_dict(device="server"))
    for prefix, (x, y) in {"val": PUBLIC, **further["tests"]}.items():
        share = (net(x).argmax(1) == y).double().mean().item()
        assert results.accuracy[f"{prefix}_accuracy"].iloc[-1] == pytest.approx(share, abs=1e-6)


@pytest.mark.parametrize("way", ["own-loss", "eager", "train.loss"])
@pytest.mark.parametrize(
    ("of_output", "of_target"), [((), ()), ((1,), ()), ((), (1,)), ((1,), (1,))]
)
def test_targets_keep_the_shape_in_which_they_were_given(way, of_output, of_target):
    def squares(output, target):
        assert (output.shape[1:], target.shape[1:]) == (of_output, of_target)
        return (output.flatten() - target.flatten()).square().mean()

    @starling.strategy("eager")
    class Eager(starling.EagerClient):
        def fit(self, net, batches, round):
            loops.steps(
                net,
                torch.optim.SGD(net.parameters(), round.lr),
                batches,
                lambda net, x, y: squares(net(x), y),
            )

    client_of(lambda model, batch, *_: squares(model(batch.x), batch.y))
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(6, 1), nn.Identity() if of_output else nn.Flatten(0)).double()
    x, y = TEST[0], (TEST[1] / 4).view(-1, *of_target)
    keys = {
        "task": "regression",
        "model": net,
        "data": {"train": (x, y), "test": (x, y)},
        "devices": {"count": 1},
    }
    train = BATCHES | {"lr": 0.1}
    own = (
        run("fedavg", **keys, train=train | {"loss": squares})
        if way == "train.loss"
        else run(way, **keys, train=train)
    )
    assert own.summary["mse"][0] == pytest.approx(
        run("fedavg", **keys, train=train).summary["mse"][0]
    )


@pytest.mark.parametrize(
    ("function", "keys"),
    [(pairs, {}), (mixup, {}), (by_label, {}), (None, {"loss": nn.CrossEntropyLoss(WEIGHTS)})],
)
def test_privacy_for_examples_refuses_a_loss_that_it_would_change(function, keys):
    private = {"level": "example", "clip": 1, "noise": 1}
    with pytest.raises(starling.RunError, match="not the mean of a loss for each example"):
        run(client_of(function) if function else "fedavg", train=TRAIN | keys, privacy=private)


class WarmsUp(nn.Module):
    calls = 0

    def forward(self, output, target):
        self.calls += 1
        return F.cross_entropy(output, target) * min(1, self.calls / 10)


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        (WarmsUp(), "changes something with each call"),
        (nn.Bilinear(4, 4, 1), "nothing would train"),
    ],
)
def test_a_loss_with_state_or_parameters_is_refused(loss, words):
    with pytest.raises(ValueError, match=words):
        run("fedavg", train=TRAIN | {"loss": loss})


def test_whole_numbers_are_never_rounded():
    def making(make):
        @starling.strategy("whole")
        class Whole(starling.Client):
            async def fit(self, round):
                assert self.read(make()).tolist() == [2**24 - 1]
                return await round.train()

        return starling.run(FEDERATED | {"strategy": "whole"}, report=False)

    making(lambda: starling.tensor([2**24 - 1]))
    with pytest.raises(ValueError, match="must lie within"):
        making(lambda: starling.tensor([2**24 + 1]))
    tripled = starling.op(lambda numbers: 3 * numbers)
    results = making(lambda: tripled(starling.tensor([2**23 + 1])))
    assert "a whole number beyond 2^24" in results.summary["error"][0]


@pytest.mark.parametrize("chance", [0, 0.5, 1])
def test_a_module_in_python_is_charged_its_mean_flops(chance):
    class Skipping(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.block, self.head = (
                nn.Linear(6, 30),
                nn.Linear(30, 30),
                nn.Linear(30, 4),
            )

        def forward(self, x):
            x = self.first(x)
            return self.head(x if random.random() < chance and self.training else self.block(x))

    results = run("fedavg", model=Skipping())
    each = 2 * (2 * 6 * 30 + 3 * 30 * 4 + (1 - chance) * 3 * 30 * 30)
    examples = sum(loops.COUNTS) * 2 * loops.ROUNDS
    # The share of 200 trial passes has a deviation of 0.035.
    assert results.summary["flops"][0] == pytest.approx(examples * each, rel=0.15 * (chance == 0.5))
    assert "mean FLOPs" in results.notes.to_string()
