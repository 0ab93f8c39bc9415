"""Prints the FLOP/s at which two threads multiply large float32 matrices, at their best."""

import timeit

import torch

SIDE = 2048

if __name__ == "__main__":
    torch.set_num_threads(2)
    a, b, out = (torch.rand(SIDE, SIDE) for _ in range(3))
    print(2 * SIDE**3 / min(timeit.repeat(lambda: torch.mm(a, b, out=out), number=1, repeat=8)))
