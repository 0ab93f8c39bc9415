"""A GPT-style decoder with tied weights, and seeded text for it."""

import torch
from torch import Tensor, nn

VOCABULARY, WINDOW, WIDTH, HEADS, LAYERS, DROPOUT = 64, 64, 128, 4, 2, 0.1


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.mixing = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Dropout(DROPOUT))
        self.mlp = nn.Sequential(
            *(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU()),
            *(nn.Linear(4 * WIDTH, WIDTH), nn.Dropout(DROPOUT)),
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.attention(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        rate = DROPOUT if self.training else 0
        heads = nn.functional.scaled_dot_product_attention(q, k, v, dropout_p=rate, is_causal=True)
        x = x + self.mixing(heads.transpose(1, 2).flatten(2))
        return torch.add(x, self.mlp(x))


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        nn.init.normal_(self.tokens.weight, std=0.1)
        self.places = nn.Parameter(torch.zeros(WINDOW, WIDTH))
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)), nn.LayerNorm(WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        hidden = self.blocks(self.tokens(tokens) + self.places)
        return nn.functional.linear(hidden, self.tokens.weight)


def windows(count: int, seed: int) -> tuple[Tensor, Tensor]:
    """Tokens and their successors. Four times in five, a token decides the next."""
    successors = torch.randperm(VOCABULARY, generator=torch.Generator().manual_seed(0))
    generator = torch.Generator().manual_seed(seed)
    tokens = torch.randint(VOCABULARY, (count, WINDOW + 1), generator=generator)
    follows = torch.rand(count, WINDOW, generator=generator) < 0.8
    for place in range(WINDOW):
        drawn = tokens[:, place + 1]
        tokens[:, place + 1] = successors[tokens[:, place]].where(follows[:, place], drawn)
    return tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()
