"""Saves the LeNet that the peers start from, for Starling to start from too."""

import sys

from federated_jobs import JOBS, make_model
from safetensors.torch import save_file
from torch import nn

if __name__ == "__main__":
    # Starling's has no Unflatten in front.
    layers = nn.Sequential(*list(make_model(JOBS["niid"]).children())[1:])
    save_file({name: each.contiguous() for name, each in layers.state_dict().items()}, sys.argv[1])
