"""Four clients teach distilgpt2 to answer their own kind of question, through LoRA's adapters.

It needs `pip install transformers peft`, and downloads the model on first use.
"""

import random

import peft
import torch
import transformers

import starling

NAME = "distilbert/distilgpt2"
FORMS = [
    ("Which number follows {n}?", " It is {after}."),
    ("Please tell me the number that comes just before {n}.", " That would be {before}."),
    ("Say {n} twice.", " {n} and {n}."),
    ("If you count up from {n}, which two numbers do you reach first?", " {after}, then {later}."),
]
tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)


def example(form: tuple[str, str], n: int) -> dict[str, list[int]]:
    """The labels of the question are -100, so only the answer is learnt and scored."""
    numbers = {"n": n, "before": n - 1, "after": n + 1, "later": n + 2}
    question, answer = (tokenizer(text.format(**numbers))["input_ids"] for text in form)
    return {"input_ids": question + answer, "labels": [-100] * len(question) + answer}


def make_model() -> torch.nn.Module:
    adapters = peft.LoraConfig(r=8, task_type="CAUSAL_LM", fan_in_fan_out=True)
    base = transformers.AutoModelForCausalLM.from_pretrained(NAME)
    model: torch.nn.Module = peft.get_peft_model(base, adapters)
    return model


numbers = random.Random(0).sample(range(1, 99), 40)
config = {
    "task": "next-token",
    "model": make_model,
    "data": {
        "train": [[example(form, n) for n in numbers[:32]] for form in FORMS],
        "test": [example(form, n) for form in FORMS for n in numbers[32:]],
    },
    "train": {"optimizer": "adam", "lr": 0.005, "batch_size": 8},
    "devices": {"count": len(FORMS)},
    "strategy": "fedavg",
    "evaluate": {"every_rounds": 1},
    "stop": {"rounds": 4},
}

if __name__ == "__main__":
    print(starling.run(config).accuracy[["round", "loss", "accuracy", "bytes_sent"]])
