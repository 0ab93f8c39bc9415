"""Starling simulates federated, gossip and opportunistic learning.

`run` takes a config and gives its results. `strategy` and `op` add methods of your own.
"""

from . import _loading

# isort: split

from ._arithmetic import add_change, mean, squared_distance, with_statistics
from ._core import Number, Weights
from ._declarations import aggregator, strategy
from ._devices import Contact, Device, Profile
from ._errors import ConfigError, RunError
from ._export._modules import export
from ._federated import Client, LocalRound, Selector, Server, SynchronousServer
from ._graphs import FreeDevice, Neighbourhood, Round, RoundDevice
from ._messages import Change, LossReport, LossRequest, TrainingRequest, Update, message
from ._ops import Op, op
from ._parameters import Seconds
from ._results import Report, Results, load, report
from ._running import check, run

__version__: str = _loading.VERSION
__all__ = [
    "Change",
    "Client",
    "ConfigError",
    "Contact",
    "Device",
    "FreeDevice",
    "LocalRound",
    "LossReport",
    "LossRequest",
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
    "TrainingRequest",
    "Update",
    "Weights",
    "add_change",
    "aggregator",
    "check",
    "export",
    "load",
    "mean",
    "message",
    "op",
    "report",
    "run",
    "squared_distance",
    "strategy",
    "with_statistics",
]
