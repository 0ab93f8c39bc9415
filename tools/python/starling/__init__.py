"""Starling simulates federated, gossip and opportunistic learning.

`run` takes a config and gives its results. `strategy`, `op` and `loss` add methods of your own.
"""

from . import _loading

# isort: split

from ._arithmetic import (
    add_change,
    exact,
    mean,
    part_of,
    squared_distance,
    tensor,
    with_part,
    with_statistics,
)
from ._core import Minibatch, Number, Tensor, Weights
from ._declarations import aggregator, strategy
from ._devices import Contact, Device, Profile
from ._eager_client import Batches, EagerClient, EagerRound
from ._errors import ConfigError, RunError
from ._export._modules import export
from ._federated import Client, LocalRound, Selector, Server, SynchronousServer
from ._graphs import FreeDevice, Neighbourhood, Round, RoundDevice
from ._losses import BoundLoss, Loss, loss
from ._messages import Change, LossReport, LossRequest, TrainingRequest, Update, message
from ._ops import Op, op
from ._parameters import Seconds
from ._results import Report, Results, load, report
from ._running import check, run
from ._stand_ins import Batch, Model

__version__: str = _loading.VERSION
__all__ = [
    "Batch",
    "Batches",
    "BoundLoss",
    "Change",
    "Client",
    "ConfigError",
    "Contact",
    "Device",
    "EagerClient",
    "EagerRound",
    "FreeDevice",
    "LocalRound",
    "Loss",
    "LossReport",
    "LossRequest",
    "Minibatch",
    "Model",
    "Neighbourhood",
    "Number",
    "Op",
    "Profile",
    "Report",
    "Results",
    "Round",
    "RoundDevice",
    "RunError",
    "Seconds",
    "Selector",
    "Server",
    "SynchronousServer",
    "Tensor",
    "TrainingRequest",
    "Update",
    "Weights",
    "add_change",
    "aggregator",
    "check",
    "exact",
    "export",
    "load",
    "loss",
    "mean",
    "message",
    "op",
    "part_of",
    "report",
    "run",
    "squared_distance",
    "strategy",
    "tensor",
    "with_part",
    "with_statistics",
]
