"""configs/published/dp-sgd.yaml in Opacus. It prints the last accuracy.

The images are indexed as one tensor, which is faster than Opacus's DataLoader. A minibatch goes
through in parts, whose per-example gradients stay nearer to the cache.
"""

import argparse
from pathlib import Path

import torch
from fashion_mnist import read_split
from opacus.grad_sample import wrap_model
from opacus.optimizers import DPOptimizer
from torch import Tensor, nn

EXPECTED_BATCH = 2048


def small_cnn() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 8, stride=2, padding=2), nn.Tanh(), nn.MaxPool2d(2, 1)),
        *(nn.Conv2d(16, 32, 4, stride=2), nn.Tanh(), nn.MaxPool2d(2, 1)),
        *(nn.Flatten(), nn.Linear(512, 32), nn.Tanh(), nn.Linear(32, 10)),
    )


def as_images(pixels: Tensor) -> Tensor:
    return pixels.view(-1, 1, 28, 28) / 255


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=1172)
    parser.add_argument("--part", type=int, default=256)
    parser.add_argument("--mode", default="hooks", choices=["hooks", "ew", "functorch"])
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    pixels, labels = read_split(arguments.data, "train")
    plain = small_cnn()
    model = wrap_model(plain, grad_sample_mode=arguments.mode)
    optimizer = DPOptimizer(
        torch.optim.SGD(model.parameters(), lr=4, momentum=0.9),
        noise_multiplier=2.15,
        max_grad_norm=0.1,
        expected_batch_size=EXPECTED_BATCH,
    )
    for _ in range(arguments.steps):
        sample = (torch.rand(len(labels)) < EXPECTED_BATCH / len(labels)).nonzero().squeeze(1)
        parts = torch.split(sample, arguments.part)
        for place, part in enumerate(parts):
            loss = nn.functional.cross_entropy(model(as_images(pixels[part])), labels[part])
            torch.autograd.backward(loss)
            optimizer.signal_skip_step(do_skip=place + 1 < len(parts))
            optimizer.step()
            optimizer.zero_grad()

    pixels, labels = read_split(arguments.data, "t10k")
    with torch.no_grad():
        predicted = torch.cat([plain.eval()(as_images(part)) for part in torch.split(pixels, 500)])
    print((predicted.argmax(1) == labels).float().mean().item())


if __name__ == "__main__":
    main()
