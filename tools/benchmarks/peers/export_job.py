"""Saves a job's module with torch.export, and its data if that is not Fashion-MNIST."""

import sys
from pathlib import Path

import numpy as np
import torch
from federated_jobs import JOBS, make_model, read_examples


def main() -> None:
    job, folder = JOBS[sys.argv[1]], Path(sys.argv[2])
    batch = torch.zeros(2, 784)
    if job.model == "transformer":
        (x, y), (x_test, y_test) = read_examples(job, folder)
        np.savez(folder / "tokens.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test)
        batch = x[:2]
    shapes = ({0: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(make_model(job), (batch,), dynamic_shapes=shapes)
    torch.export.save(program, folder / "model.pt2")


if __name__ == "__main__":
    main()
