"""Modules as people write them. Those that drop units take the rate as `p`."""

import math

import torch
import torch.nn.functional as F  # noqa: N812
from torch import nn

VOCABULARY, WINDOW, CLASSES = 11, 6, 3


class Mlp(nn.Module):
    def __init__(self, p):
        super().__init__()
        self.fc1, self.norm, self.fc2 = nn.Linear(192, 20), nn.BatchNorm1d(20), nn.Linear(20, 3)
        self.p = p

    def forward(self, x):
        x = F.relu(self.norm(self.fc1(x.view(x.size(0), -1))))
        return F.log_softmax(self.fc2(F.dropout(x, self.p, self.training)), dim=1)


class MnistExample(nn.Module):
    def __init__(self, p):
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(3, 5, 3, padding="same"), nn.Conv2d(5, 7, 3)
        self.drop = nn.Dropout2d(p)
        self.fc = nn.Linear(7, CLASSES)

    def forward(self, x):
        x = F.relu(F.max_pool2d(self.conv1(x), 2), inplace=True)
        x = F.avg_pool2d(self.drop(self.conv2(x)).relu(), 2)
        return self.fc(torch.flatten(x, 1))


class Siamese(nn.Module):
    """It calls one batch norm twice, with another momentum than the usual."""

    def __init__(self, p):
        super().__init__()
        self.branch = nn.Sequential(
            nn.Conv2d(3, 4, 3, stride=2, bias=False),
            nn.BatchNorm2d(4, momentum=0.3),
            nn.SiLU(),
            nn.AlphaDropout(p),
        )
        self.norm, self.head = nn.GroupNorm(2, 4), nn.Linear(4, CLASSES)

    def forward(self, x):
        out = self.branch(x)
        out = out + self.branch(x.flip(-1))
        out *= 0.5
        return self.head(self.norm(out).mean((2, 3)))


class Gru(nn.Module):
    def __init__(self, p):
        super().__init__()
        self.gru = nn.GRU(24, 6, num_layers=2, batch_first=True, dropout=p, bidirectional=True)
        self.fc = nn.Linear(12, CLASSES)

    def forward(self, x):
        _, hidden = self.gru(x.permute(0, 2, 1, 3).flatten(2))
        return self.fc(torch.cat([hidden[-2], hidden[-1]], dim=1))


class Encoder(nn.Module):
    """Its layers put time first, which is PyTorch's default."""

    def __init__(self, p):
        super().__init__()
        self.project = nn.Conv1d(3, 8, 8, stride=8)
        layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=p)
        self.layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(8, CLASSES)

    def forward(self, x):
        return self.head(self.layers(self.project(x.flatten(2)).permute(2, 0, 1)).mean(0))


class Lora(nn.Module):
    def __init__(self, base, p):
        super().__init__()
        self.base = base.requires_grad_(False)
        self.a = nn.Parameter(torch.randn(2, base.in_features) / 4)
        self.b = nn.Parameter(torch.zeros(base.out_features, 2))
        self.dropout = nn.Dropout(p)

    def forward(self, x):
        return self.base(x) + 4 * (self.dropout(x) @ self.a.T @ self.b.T)


def adapted(p):
    return nn.Sequential(
        nn.Flatten(),
        Lora(nn.Linear(192, 16), p),
        nn.LayerNorm(16).requires_grad_(False),
        nn.GELU(),
        Lora(nn.Linear(16, CLASSES), p),
    )


class LinearProbe(nn.Module):
    """Its backbone stays in evaluation mode, and under no_grad."""

    def __init__(self, p):
        super().__init__()
        self.backbone = nn.Sequential(
            nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten()
        ).requires_grad_(False)
        self.head = nn.Sequential(nn.Dropout(p), nn.Linear(16, CLASSES))
        self.train()

    def train(self, mode=True):
        super().train(mode)
        self.backbone.eval()
        return self

    def forward(self, x):
        with torch.no_grad():
            features = self.backbone(x)
        return self.head(features)


class Unrolled(nn.Module):
    """It fills a tensor in place, and has a spectral norm, whose buffers change in training."""

    def __init__(self, p):
        super().__init__()
        self.cell, self.drop = nn.RNNCell(64, 5), nn.Dropout(p)
        self.head = nn.utils.spectral_norm(nn.Linear(15, CLASSES))

    def forward(self, x):
        states, state = torch.zeros(x.shape[0], 3, 5), None
        for step in range(3):
            state = self.cell(x[:, step].flatten(1), state)
            states[:, step] = state
        return self.head(self.drop(states.flatten(1)))


class Block(nn.Module):
    def __init__(self, width, p, fused):
        super().__init__()
        self.ln1, self.ln2 = nn.LayerNorm(width), nn.RMSNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width), nn.Dropout(p)
        )
        self.register_buffer("mask", torch.ones(WINDOW, WINDOW).tril())
        self.p, self.fused = p, fused

    def forward(self, x):
        b, t, c = x.shape
        q, k, v = (
            part.view(b, t, 2, c // 2).transpose(1, 2)
            for part in self.qkv(self.ln1(x)).split(c, dim=2)
        )
        if self.fused:
            rate = self.p if self.training else 0
            y = F.scaled_dot_product_attention(q, k, v, dropout_p=rate, is_causal=True)
        else:
            scores = q @ k.transpose(-2, -1) / math.sqrt(k.size(-1))
            y = scores.masked_fill(self.mask[:t, :t] == 0, float("-inf")).softmax(-1) @ v
        x = x + self.out(y.transpose(1, 2).contiguous().view(b, t, c))
        return x + self.mlp(self.ln2(x))


class Gpt(nn.Module):
    def __init__(self, p):
        super().__init__()
        self.tokens, self.places = nn.Embedding(VOCABULARY, 8), nn.Embedding(WINDOW, 8)
        self.blocks = nn.Sequential(Block(8, p, True), Block(8, p, False), nn.LayerNorm(8))
        self.head = nn.Linear(8, VOCABULARY, bias=False)
        self.head.weight = self.tokens.weight

    def forward(self, tokens):
        places = torch.arange(tokens.size(1), device=tokens.device)
        return self.head(self.blocks(self.tokens(tokens) + self.places(places)))


class CharLstm(nn.Module):
    """It has the tensor names of the built-in char-lstm."""

    def __init__(self, p):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, 4)
        self.lstm, self.fc = nn.LSTM(4, 5, 2, batch_first=True, dropout=p), nn.Linear(5, VOCABULARY)

    def forward(self, tokens):
        return self.fc(self.lstm(self.embedding(tokens))[0])


class Tabular(nn.Module):
    """Its integer features index tables, and it gives two numbers."""

    def __init__(self, p):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(VOCABULARY, 2) for _ in range(WINDOW))
        self.mlp = nn.Sequential(nn.Linear(12, 8), nn.Tanh(), nn.Dropout(p), nn.Linear(8, 2))

    def forward(self, x):
        return self.mlp(torch.cat([table(x[:, i]) for i, table in enumerate(self.tables)], 1))


def tagger(p):
    return nn.Sequential(nn.Flatten(), nn.Dropout(p), nn.Linear(192, 4), nn.Sigmoid())


class Quantile(nn.Module):
    """It computes its own loss, which has a term that mixes the examples of a batch."""

    def __init__(self, p):
        super().__init__()
        self.net = nn.Sequential(nn.Flatten(), nn.Dropout(p), nn.Linear(192, 2))

    def forward(self, x, y):
        gap = y - self.net(x)
        loss = torch.maximum(0.9 * gap, -0.1 * gap).mean() + gap.mean(0).square().sum()
        return loss, {
            "covered": (gap < 0).float().mean(),
            "accuracy": (gap.abs() < 1).float().mean(),
        }


def vision_model(name, **options):
    def make(p):
        from torchvision import models

        if name == "vit":
            model = models.VisionTransformer(32, 8, 2, 2, 16, 32, p, p, num_classes=CLASSES)
            nn.init.normal_(model.heads.head.weight, std=0.1)
            return model
        return models.get_model(name, num_classes=CLASSES, **dict.fromkeys(options, p))

    return make


def examples(kind, count):
    """Inputs and targets. The first word is the kind of input, and the rest is the task."""
    generator = torch.Generator().manual_seed(count)
    inputs, task = kind.split()
    tokens = torch.randint(VOCABULARY, (count, WINDOW + 1), generator=generator)
    tokens[0, :2] = VOCABULARY - 1
    side = 32 if inputs == "photos" else 8
    x = torch.randn(count, 3, side, side, generator=generator)
    targets = {
        "classification": torch.arange(count) % CLASSES,
        "next-token": tokens[:, 1:],
        "multi-label": (torch.rand(count, 4, generator=generator) < 0.5).float(),
    }
    numbers = torch.randn(count, 2, generator=generator)
    return tokens[:, :-1] if inputs == "tokens" else x, targets.get(task, numbers)


MODULES = {
    "mlp": (Mlp, "images classification"),
    "cnn": (MnistExample, "images classification"),
    "siamese": (Siamese, "images classification"),
    "gru": (Gru, "images classification"),
    "encoder": (Encoder, "images classification"),
    "lora": (adapted, "images classification"),
    "probe": (LinearProbe, "images classification"),
    "unrolled": (Unrolled, "images classification"),
    "gpt": (Gpt, "tokens next-token"),
    "lstm": (CharLstm, "tokens next-token"),
    "tabular": (Tabular, "tokens regression"),
    "tagger": (tagger, "images multi-label"),
    "quantile": (Quantile, "images custom"),
    "resnet18": (vision_model("resnet18"), "photos classification"),
    "mobilenet": (vision_model("mobilenet_v3_small", dropout=True), "photos classification"),
    "vit": (vision_model("vit"), "photos classification"),
}


VISION = ["resnet18", "mobilenet", "vit"]
PLAIN = [name for name in MODULES if name not in VISION]


class Custom(nn.Module):
    """A dense layer on 8x8 images, with something before it."""

    def __init__(self, before):
        super().__init__()
        self.before, self.gain = before, nn.Parameter(torch.ones(192))
        self.fc = nn.Linear(192, CLASSES)

    def forward(self, x):
        return self.fc(self.before(x.flatten(1) * self.gain))
