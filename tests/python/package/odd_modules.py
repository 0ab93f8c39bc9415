"""Draws modules that do what PyTorch allows and a graph may miss.

Each is a stem, a few blocks and a head. A block takes and gives rows of WIDTH numbers.
"""

import random
import threading

import torch
import torch.nn.functional as F  # noqa: N812
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune

WIDTH, CLASSES, TOKENS, PLACES = 6, 3, 9, 4


class Block(nn.Module):
    """`body(self, x)` is its forward pass, and may use the layer `a`."""

    def __init__(self, body, **members):
        super().__init__()
        self.a, self.body = nn.Linear(WIDTH, WIDTH), body
        for name, value in members.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.body(self, x)


def changed(module, change):
    change(module)
    return module


def dense(change):
    return lambda: changed(nn.Linear(WIDTH, WIDTH), change)


def block(body, **members):
    return lambda: Block(body, **{name: make() for name, make in members.items()})


def zero():
    return 0


def count_buffer():
    return nn.Buffer(torch.zeros(()))


def row_buffer():
    return nn.Buffer(torch.zeros(WIDTH))


def clamp_without_gradient(self, x):
    h = self.a(x)
    with torch.no_grad():
        h.clamp_(-0.2, 0.2)
    return h


def clamp_data(self, x):
    h = self.a(x)
    h.data.clamp_(-0.2, 0.2)
    return h


def sign_through_data(self, x):
    h = self.a(x)
    h.data = h.data.sign() + h.data / 2
    return h


def write_a_slice(self, x):
    h = self.a(x)
    h[:, :2] = h[:, 2:4] * 2
    return h


def write_through_a_view(self, x):
    h = self.a(x)
    h.view(-1, 2, WIDTH // 2)[:, 0].mul_(0.5)
    return h


def fill_a_mask(self, x):
    h = self.a(x)
    h[h < -0.1] = 0.3
    return h


def gather_into_zeros(self, x):
    total = torch.zeros_like(x)
    total += self.a(x)
    return total.index_add_(1, torch.tensor([0, 0, 3]), x[:, :3])


def frozen_branch(self, x):
    with torch.no_grad():
        gate = self.a(x).relu_()
    return self.a(x) * gate


def in_inference_mode(self, x):
    with torch.inference_mode():
        h = self.a(x)
    return x + h


def with_hook(hook):
    def body(self, x):
        h = self.a(x)
        if h.requires_grad:
            h.register_hook(hook)
        return h

    return body


def hook_on_a_node(self, x):
    h = self.a(x).tanh()
    if h.grad_fn:
        h.grad_fn.register_hook(lambda inputs, _: (inputs[0] * 0.5,))
    return h


def warm_up(self, x):
    self.steps += self.training
    return self.a(x) * min(1, (self.steps + 1) / 10)


def late_switch(self, x):
    self.steps += self.training
    return self.a(x) * (2 if self.steps > 1000 else 1)


def count_in_a_closure():
    steps = 0

    def body(self, x):
        nonlocal steps
        steps += self.training
        return self.a(x) * (2 if steps > 1000 else 1)

    return Block(body)


class CountsInItsClass(nn.Linear):
    calls = 0

    def forward(self, x):
        type(self).calls += 1
        return super().forward(x) * (2 if self.calls > 10**6 else 1)


def count_in_a_list(self, x):
    self.seen.append(1)
    return self.a(x) / len(self.seen)


def remember_the_last(self, x):
    h = self.a(x)
    result = h + self.last
    if self.training:
        self.last = h.detach().mean(0)
    return result


def scale_by_the_first_batch(self, x):
    if not torch.is_tensor(self.scale):
        self.scale = x.detach().abs().mean()
    return self.a(x) * self.scale


def fill_a_table_once(self, x):
    if not torch.is_tensor(self.table):
        self.table = torch.arange(WIDTH).cos()
    return self.a(x) * self.table


def leave_a_note(self, x):
    self.note = self.a(x)
    return self.note


def warm_up_in_a_buffer(self, x):
    if self.training:
        self.steps += 1
    return self.a(x) * (self.steps / 4 + 0.5).clamp(max=1)


def count_in_both_modes(self, x):
    self.steps += 1
    return self.a(x) / (1 + self.steps)


def mean_in_place(self, x):
    if self.training:
        with torch.no_grad():
            self.mean.lerp_(x.mean(0), 0.3)
    return self.a(x - self.mean)


def mean_by_assignment(self, x):
    if self.training:
        self.mean = 0.7 * self.mean + 0.3 * x.detach().mean(0)
    return self.a(x - self.mean)


def mean_through_data(self, x):
    if self.training:
        self.mean.data = 0.7 * self.mean.data + 0.3 * x.data.mean(0)
    return self.a(x - self.mean)


def renorm_through_data(self, x):
    self.a.weight.data = self.a.weight.data.renorm(2, 0, 0.25)
    return self.a(x)


def clamp_weights_rarely(self, x):
    self.a.weight.data.clamp_(-50, 50)
    return self.a(x)


def seeded_projection(self, x):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return self.a(x) @ torch.randn(WIDTH, WIDTH)


def encoder():
    layer = nn.TransformerEncoderLayer(2, 2, 4, dropout=0, batch_first=True, norm_first=False)
    return nn.TransformerEncoder(layer, 1)


def causal(self, x):
    mask = nn.Transformer.generate_square_subsequent_mask(3)
    return self.a(x) + self.inner(x.view(-1, 3, 2), mask=mask).flatten(1) / 8


def padded(self, x):
    padding = (torch.arange(3) == 2).expand(x.size(0), -1)
    return self.inner(self.a(x).view(-1, 3, 2), src_key_padding_mask=padding).flatten(1)


def under_autocast(self, x):
    with torch.autocast("cpu"):
        return self.a(x).float()


class Lora(nn.Linear):
    """It merges in eval(), and parts again in train()."""

    def __init__(self):
        super().__init__(WIDTH, WIDTH)
        self.down = nn.Parameter(torch.randn(2, WIDTH))
        self.up = nn.Parameter(torch.zeros(WIDTH, 2))
        self.weight.requires_grad = self.is_merged = False

    def train(self, mode=True):
        super().train(mode)
        if mode == self.is_merged:
            self.weight.data += (-1 if mode else 1) * self.up @ self.down
            self.is_merged = not mode
        return self

    def forward(self, x):
        return super().forward(x) + (0 if self.is_merged else x @ self.down.T @ self.up.T)


class StillNorm(nn.BatchNorm1d):
    def train(self, mode=True):
        return super().train(False)


class FreezesInTraining(nn.Linear):
    def train(self, mode=True):
        self.bias.requires_grad_(False)
        return super().train(mode)


class GainInALambda(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.rand(WIDTH) + 0.5)
        self.apply_gain = lambda x: x * self.gain

    def forward(self, x):
        return self.apply_gain(x)


class TappedByAHook(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, taps = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh()), {}
        self.taps = taps
        self.inner[0].register_forward_hook(lambda _, __, out: taps.update(first=out))

    def forward(self, x):
        return self.inner(x) + self.taps["first"]


class Doubled(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, gradient: 2 * gradient)


class Symmetric(nn.Module):
    def forward(self, weight):
        return weight.triu() + weight.triu(1).T


def pair(tie):
    def make():
        layers = nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, WIDTH)
        tie(layers[0], layers[2])
        return nn.Sequential(*layers)

    return make


def with_view(take):
    def make():
        made = Block(lambda self, x: self.a(x) @ self.kept)
        made.kept = take(made.a.weight)
        return made

    return make


def twice(layer):
    return nn.Sequential(layer, nn.Tanh(), layer)


def over_places(make):
    """The layer sees a row as two places."""
    return block(lambda self, x: self.inner(self.a(x).view(-1, 2, 3))[0].flatten(1), inner=make)


def of_output(function):
    return block(lambda self, x: function(self.a(x)))


def recur_and_stack(self, x):
    """Each state is read by the next step, and is also a part of the result."""
    states = [self.inner(x[:, :3].tanh())]
    states.append(self.inner((states[0] + x[:, 3:]).tanh()))
    return torch.stack(states, 1).flatten(1)


TRAINS = {
    "stacked states": block(recur_and_stack, inner=lambda: nn.Linear(3, 3)),
    "projected lstm": over_places(lambda: nn.LSTM(3, 5, proj_size=3, batch_first=True)),
    "forward hook": dense(lambda a: a.register_forward_hook(lambda _, __, out: out * 0.5)),
    "forward pre-hook": dense(lambda a: a.register_forward_pre_hook(lambda _, x: x[0].sin())),
    "hook that looks": block(with_hook(lambda gradient: None)),
    "hook that taps": TappedByAHook,
    "clamp without gradient": block(clamp_without_gradient),
    "clamp through data": block(clamp_data),
    "sign through data": block(sign_through_data),
    "mean through data": block(mean_through_data, mean=row_buffer),
    "slice written": block(write_a_slice),
    "view written": block(write_through_a_view),
    "mask filled": block(fill_a_mask),
    "gathered into zeros": block(gather_into_zeros),
    "frozen branch": block(frozen_branch),
    "copied": of_output(lambda h: torch.empty_like(h).copy_(h)),
    "in-place activations": of_output(lambda h: F.silu(h.mul_(2).add_(0.1), inplace=True)),
    "table filled once": block(fill_a_table_once, table=zero),
    "note left": block(leave_a_note),
    "warm-up in a buffer": block(warm_up_in_a_buffer, steps=count_buffer),
    "mean in place": block(mean_in_place, mean=row_buffer),
    "mean by assignment": block(mean_by_assignment, mean=row_buffer),
    "lock": block(lambda self, x: self.a(x), lock=threading.Lock),
    "empty tensors": block(
        lambda self, x: torch.cat([torch.tensor([]), self.a(x)]),
        marker=lambda: nn.Parameter(torch.empty(0)),
    ),
    "lambda of self": GainInALambda,
    "lora": Lora,
    "lora given merged": lambda: Lora().eval(),
    "norm kept still": lambda: StillNorm(WIDTH),
    "norm given in evaluation": lambda: nn.BatchNorm1d(WIDTH).eval(),
    "norm with momentum": lambda: nn.BatchNorm1d(WIDTH, momentum=0.4, affine=False),
    "norm without statistics": lambda: nn.BatchNorm1d(WIDTH, track_running_stats=False),
    "layer norm": lambda: nn.LayerNorm(WIDTH),
    "frozen by train()": lambda: FreezesInTraining(WIDTH, WIDTH),
    "branch on mode": block(lambda self, x: self.a(x) * (2 if self.training else 0.5)),
    "branch on grad mode": of_output(lambda h: h * 2 if torch.is_grad_enabled() else h),
    "through bfloat16": of_output(lambda h: h + (h.detach().sign() / 3).bfloat16().float()),
    "through float16": of_output(lambda h: h * (torch.arange(WIDTH) / 7 + 1).half().float()),
    "through float64": of_output(lambda h: h.double().sin().float()),
    "through integers": of_output(lambda h: h + (h.detach() > 0).long()),
    "straight through": of_output(lambda h: h + (h.sign() - h).detach()),
    "centred on the batch": of_output(lambda h: h - 0.5 * h.mean(0)),
    "divided by the batch's size": of_output(lambda h: h / h.size(0)),
    "sorted": of_output(lambda h: h.sort(1).values + h.cummax(1).values),
    "len": of_output(lambda h: h.view(len(h), 2, -1).flip(1).flatten(1)),
    "distribution": of_output(lambda h: torch.distributions.Normal(h, 1).log_prob(h / 2)),
    "norm called twice": block(
        lambda self, x: self.norm(self.a(self.norm(x))), norm=lambda: nn.BatchNorm1d(WIDTH)
    ),
    "causal encoder": block(causal, inner=encoder),
    "prelu": lambda: nn.PReLU(WIDTH),
    "tied": pair(lambda one, other: setattr(other, "weight", one.weight)),
    "transposed in forward": block(lambda self, x: F.linear(self.a(x).tanh(), self.a.weight.T)),
    "called twice": lambda: twice(nn.Linear(WIDTH, WIDTH)),
    "norm under two names": lambda: twice(nn.BatchNorm1d(WIDTH)),
    "unused": block(lambda self, x: x.tanh()),
    "pruned": dense(lambda a: prune.l1_unstructured(a, "weight", 0.5)),
    "weight norm": dense(parametrizations.weight_norm),
    "symmetric": dense(lambda a: parametrize.register_parametrization(a, "weight", Symmetric())),
    "gru": over_places(lambda: nn.GRU(3, 3, batch_first=True)),
    "lstm": over_places(lambda: nn.LSTM(3, 3, 2, batch_first=True)),
}
"""Each must be accepted, but for batch statistics under privacy."""

MAY_BE_REFUSED = {
    "hook that reverses": block(with_hook(lambda gradient: -gradient)),
    "hook that rarely clips": block(with_hook(lambda gradient: gradient.clamp(-99, 99))),
    "hook on a node": block(hook_on_a_node),
    "hook on a parameter": dense(lambda a: a.weight.register_hook(lambda gradient: gradient * 0)),
    "backward hook": dense(
        lambda a: a.register_full_backward_hook(
            lambda _, given, __: tuple(each if each is None else -each for each in given)
        )
    ),
    "own backward": of_output(Doubled.apply),
    "inference mode": block(in_inference_mode),
    "warm-up": block(warm_up, steps=zero),
    "late switch": block(late_switch, steps=zero),
    "count in a closure": count_in_a_closure,
    "count in the class": lambda: CountsInItsClass(WIDTH, WIDTH),
    "count in a list": block(count_in_a_list, seen=list),
    "last batch remembered": block(remember_the_last, last=zero),
    "first batch remembered": block(scale_by_the_first_batch, scale=zero),
    "count in both modes": block(count_in_both_modes, steps=count_buffer),
    "renorm through data": block(renorm_through_data),
    "weights rarely clamped": block(clamp_weights_rarely),
    "seed in forward": block(seeded_projection),
    "encoder with padding": block(padded, inner=encoder),
    "split by eight": of_output(lambda h: torch.cat([part.sin() for part in h.split(8)])),
    "loop over the batch": of_output(lambda h: torch.stack([row.sin() for row in h])),
    "autocast": block(under_autocast),
    "cancelled in float64": of_output(lambda h: ((h.double() + 1e7) - 1e7).float()),
    "branch on a large batch": of_output(lambda h: h * 2 if h.size(0) > 6 else h),
    "branch on a lone example": of_output(lambda h: h * 2 if h.size(0) == 1 else h),
    "cumulative norm": lambda: nn.BatchNorm1d(WIDTH, momentum=None),
    "tied through data": pair(lambda one, other: setattr(other.weight, "data", one.weight.data)),
    "view kept": with_view(lambda weight: weight.T),
    "detached view kept": with_view(lambda weight: weight.detach()),
    "layer in a plain list": block(
        lambda self, x: self.more[0](self.a(x)), more=lambda: [nn.Linear(WIDTH, WIDTH)]
    ),
    "spectral norm": dense(parametrizations.spectral_norm),
    "old spectral norm": dense(nn.utils.spectral_norm),
    "orthogonal": dense(parametrizations.orthogonal),
}
BLOCKS = TRAINS | MAY_BE_REFUSED


def embedded(**options):
    return lambda: Block(
        lambda self, x: self.words(x).mean(1), words=nn.Embedding(TOKENS, WIDTH, **options)
    )


def bagged(**options):
    return lambda: nn.EmbeddingBag(TOKENS, WIDTH, **options)


STEMS = {
    "numbers": lambda: nn.Linear(PLACES, WIDTH),
    "padding first": embedded(padding_idx=0),
    "padding within": embedded(padding_idx=4),
    "padding last and sparse": embedded(padding_idx=-1, sparse=True),
    "by frequency": embedded(scale_grad_by_freq=True),
    "bag": bagged(sparse=True),
    "bag with padding": bagged(padding_idx=2, mode="sum"),
    "bag of maxima": bagged(mode="max"),
    "max norm": embedded(max_norm=1.0),
}


def odd_module(stem, blocks, seed=0):
    """The same arguments give the same module, whose parts no earlier one shares."""
    torch.manual_seed(seed)
    layers = [STEMS[stem](), *(BLOCKS[name]() for name in blocks), nn.Linear(WIDTH, CLASSES)]
    return nn.Sequential(*layers)


def drawn_parts(seed):
    """Most blocks are of those that train, since one refusal hides all the others."""
    draws = random.Random(seed)
    blocks = draws.sample(list(TRAINS), draws.randint(1, 3))
    if draws.random() < 0.25:
        blocks.insert(draws.randint(0, len(blocks)), draws.choice(list(MAY_BE_REFUSED)))
    return draws.choice(["numbers", "numbers", *STEMS]), blocks


def examples_for(stem, count, seed=0):
    draws = torch.Generator().manual_seed(seed)
    labels = torch.arange(count) % CLASSES
    if stem == "numbers":
        return torch.randn(count, PLACES, generator=draws), labels
    return torch.randint(TOKENS, (count, PLACES), generator=draws), labels
