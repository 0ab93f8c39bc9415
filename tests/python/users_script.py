"""Uses each part of the installed package once, in a folder that has fedavg.yaml."""

import traceback

import torch
from torch import nn

import starling

changes = {"train.lr": 0.1, "stop.rounds": 2, "output.models": True}
results = starling.run("fedavg.yaml", set=changes, out="results/a", threads=2)
lengths = map(len, (results.summary, results.accuracy, results.communication, results.devices))
assert list(lengths)[:3] == [1, 3, 3]
net = nn.Sequential(
    nn.Linear(784, 200), nn.ReLU(), nn.Linear(200, 200), nn.ReLU(), nn.Linear(200, 10)
)
net.load_state_dict(results.state_dict(device="server"))
assert starling.load("results/a").summary.equals(results.summary)

torch.manual_seed(0)
x, xt = torch.randn(2, 400, 8)
y, yt = (x[:, 0] > 0).long(), (xt[:, 0] > 0).long()
own = {
    "data": {"train": (x, y), "test": (xt, yt), "partition": "iid"},
    "train": {"lr": 0.2},
    "devices": {"count": 4, "step_time": "1s"},
}
# The first is recorded as it runs, and the second goes through torch.export.
for last in (nn.Identity(), nn.Softsign()):
    net = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 2), last)
    results = starling.run({"model": net, **own, "strategy": "fedavg", "stop": {"rounds": 20}})
    assert results.summary.accuracy[0] > 0.9


@starling.op
def nudge(mine, theirs):
    return mine + ((theirs - mine) / 2).clamp(-0.001, 0.001)


@starling.strategy("cautious")
class Cautious(starling.Device):
    async def on_contact(self, contact):
        await self.train(steps=1)
        theirs = await contact.swap(self.model)
        if theirs is not None:
            self.model = nudge(self.model, theirs)


contacts = {"kind": "random-waypoint", "area": ["60m", "60m"], "range": "15m"}
walking = {"model": "logistic", **own, "contacts": contacts, "stop": {"time": "1h"}}
assert starling.run(walking | {"strategy": "cautious"}).summary.accuracy[0] > 0.9


def failure_of(config):
    try:
        starling.run(config)
    except Exception as error:
        return error


@starling.strategy("broken")
class Broken(starling.Device):
    async def on_contact(self, contact):
        raise KeyError("mine")


@starling.strategy("singular")
class Singular(starling.Device):
    async def on_contact(self, contact):
        self.model = starling.op(lambda w: w * torch.linalg.cholesky(-w.abs()[:1, None])[0])(
            self.model
        )


# Exceptions cross from Starling to Python, from Python through Starling, and from PyTorch's C++.
assert isinstance(failure_of(walking | {"strategy": "gosip"}), starling.ConfigError)
broken = failure_of(walking | {"strategy": "broken"})
assert "virtual time" in broken.__notes__[0]
assert traceback.extract_tb(broken.__traceback__)[-1].name == "on_contact"
assert "positive-definite" in str(failure_of(walking | {"strategy": "singular"}))

# Without a GPU, an export of the user's own makes a PyTorch that has CUDA count eight.
torch.export.export(net, (x,))
starling.run(walking | {"strategy": "gossip"})
print("All held.")
