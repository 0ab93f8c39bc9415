"""Federates a stock Hugging Face model, in Starling or as a plain loop.

It prints the seconds that this took once the model was loaded, and the last test loss.
"""

import argparse
import random
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from torch import Tensor, nn

Rows = list[dict[str, Any]]
CLIENTS, EXAMPLES_EACH, BATCH_SIZE, ROUNDS = 4, 32, 8, 2
WORDS = "the a film book meal was not very quite rather so and but long short slow new old"


@dataclass
class Job:
    model: nn.Module
    task: str
    lr: float
    shares: list[Rows]
    test: Rows


def _sentence(draws: random.Random, is_kind: bool) -> str:
    return " ".join(
        [*draws.choices(WORDS.split(), k=draws.randint(4, 40)), "good" if is_kind else "bad"]
    )


def make_job(name: str, examples_each: int = EXAMPLES_EACH, **settings: Any) -> Job:
    """distilgpt2 has LoRA and learns only answers, and DistilBERT classifies with all its weights."""
    source, draws = f"distilbert/{name}", random.Random(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    torch.manual_seed(0)
    is_causal = "gpt" in name
    if is_causal:
        model = peft.get_peft_model(
            transformers.AutoModelForCausalLM.from_pretrained(source, **settings),
            peft.LoraConfig(r=8, task_type="CAUSAL_LM", fan_in_fan_out=True),
        )
    else:
        model = transformers.AutoModelForSequenceClassification.from_pretrained(source, **settings)

    def row() -> dict[str, Any]:
        label = draws.randrange(2)
        tokens = tokenizer(_sentence(draws, bool(label)))["input_ids"]
        if not is_causal:
            return {"input_ids": tokens, "labels": label}
        answer = tokenizer(". They liked it a lot." if label else ". They did not.")["input_ids"]
        return {"input_ids": tokens + answer, "labels": [-100] * len(tokens) + answer}

    *shares, test = ([row() for _ in range(examples_each)] for _ in range(CLIENTS + 1))
    # At higher rates the last loss depends on the order of the batches, which the two sides draw.
    task, lr = ("next-token", 0.15) if is_causal else ("classification", 0.02)
    return Job(model, task, lr, shares, test)


def collated(rows: Rows) -> dict[str, Tensor]:
    """They are padded to the longest of them, as Hugging Face's collators do it."""

    def padded(column: list[Any], filling: int) -> Tensor:
        tensors = [torch.tensor(each) for each in column]
        if not tensors[0].ndim:
            return torch.stack(tensors)
        return nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=filling)

    return {
        "input_ids": padded([row["input_ids"] for row in rows], 0),
        "attention_mask": padded([[1] * len(row["input_ids"]) for row in rows], 0),
        "labels": padded([row["labels"] for row in rows], -100),
    }


@torch.no_grad()
def loss_on_the_test(job: Job) -> float:
    return float(job.model.eval()(**collated(job.test)).loss)


def plain_round(job: Job, batch_size: int) -> None:
    trained: list[Tensor] = [each for each in job.model.train().parameters() if each.requires_grad]
    server = [each.detach().clone() for each in trained]
    mean = [torch.zeros_like(each) for each in trained]
    for share in job.shares:
        with torch.no_grad():
            torch._foreach_copy_(trained, server)
        optimizer, rows = torch.optim.SGD(trained, job.lr), random.sample(share, len(share))
        for first in range(0, len(rows), batch_size):
            optimizer.zero_grad()
            job.model(**collated(rows[first : first + batch_size])).loss.backward()
            optimizer.step()
        with torch.no_grad():
            torch._foreach_add_(mean, trained, alpha=1 / len(job.shares))
    with torch.no_grad():
        torch._foreach_copy_(trained, mean)


def config_of(job: Job, batch_size: int, rounds: int) -> dict[str, Any]:
    return {
        "task": job.task,
        "model": job.model,
        "data": {"train": job.shares, "test": job.test},
        "train": {"lr": job.lr, "batch_size": batch_size},
        "devices": {"count": len(job.shares)},
        "strategy": "fedavg",
        "evaluate": {"every_rounds": 1},
        "stop": {"rounds": rounds},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["distilgpt2", "distilbert-base-uncased"])
    parser.add_argument("--out", type=Path, help="run it in Starling, with its results here")
    given = parser.parse_args()
    job = make_job(given.model)
    if given.out:
        import starling

        start = time.perf_counter()
        results = starling.run(
            config_of(job, BATCH_SIZE, ROUNDS), out=given.out, force=True, threads=2, device="cpu"
        )
        seconds, loss = time.perf_counter() - start, results.summary["loss"][0]
    else:
        torch.set_num_threads(2)
        start, loss = time.perf_counter(), loss_on_the_test(job)
        for _ in range(ROUNDS):
            plain_round(job, BATCH_SIZE)
            loss = loss_on_the_test(job)
        seconds = time.perf_counter() - start
    print(seconds, loss)


if __name__ == "__main__":
    main()
