"""Networks and losses as users write them, mostly for 8×8 images in ten classes."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint


class Attribute(nn.Module):
    """Holds a tensor that is neither a parameter nor a buffer."""

    def __init__(self):
        super().__init__()
        self.gain, self.last = torch.linspace(0.5, 1.5, 64), nn.Linear(64, 10)

    def forward(self, x):
        return self.last(x.flatten(1) * self.gain)


class MakesTensors(Attribute):
    def forward(self, x):
        return super().forward(x) + torch.zeros(10)


class Attention(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.body = nn.TransformerEncoderLayer(8, 2, 16, dropout, batch_first=True)
        self.last = nn.Linear(64, 10)

    def forward(self, x):
        return self.last(self.body(x.reshape(-1, 8, 8)).flatten(1))


class Recurrent(nn.Module):
    """If `frozen`, gradients only pass through the recurrent layers, which are in `eval()`."""

    def __init__(self, kind=nn.LSTM, frozen=False):
        super().__init__()
        self.first, self.last = nn.Linear(8, 8), nn.Linear(64, 10)
        self.body = kind(8, 8, 1 + frozen, batch_first=True, dropout=0.5 * frozen)
        if frozen:
            self.body.requires_grad_(False).eval()

    def forward(self, x):
        return self.last(self.body(self.first(x.reshape(-1, 8, 8)))[0].flatten(1))


class Adapter(nn.Module):
    """LoRA on a frozen body. With `reentrant` true or false, the body is checkpointed."""

    def __init__(self, reentrant=None, stem_trains=False, marks_inputs=True):
        super().__init__()
        self.stem = nn.Linear(64, 32).requires_grad_(stem_trains)
        self.body = nn.Linear(32, 32).requires_grad_(False)
        self.down, self.up = nn.Linear(32, 4, bias=False), nn.Linear(4, 32, bias=False)
        nn.init.zeros_(self.up.weight)
        self.last, self.reentrant, self.marks_inputs = nn.Linear(32, 10), reentrant, marks_inputs

    def adapted(self, x):
        return (self.body(x) + self.up(self.down(x))).tanh()

    def forward(self, x):
        x = self.stem(x.flatten(1))
        if self.reentrant is None or not self.training:
            return self.last(self.adapted(x))
        x = x.requires_grad_() if self.marks_inputs else x
        return self.last(checkpoint(self.adapted, x, use_reentrant=self.reentrant))


class Viewing(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.last = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Linear(144, 10)

    def forward(self, x):
        return self.last(self.norm(self.first(x)).tanh().view(len(x), -1))


_WEIGHT = torch.linspace(1, 2, 10)
WEIGHTED = {"name": "torch.nn:CrossEntropyLoss", "weight": _WEIGHT.tolist()}


def closed_over_weights(scores, labels):
    return functional.cross_entropy(scores, labels, weight=_WEIGHT)


class Bigrams(nn.Module):
    """A language model that sees only the last token."""

    def __init__(self, classes=12):
        super().__init__()
        self.logits = nn.Embedding(classes, classes)

    def forward(self, tokens):
        return self.logits(tokens)


def counting(passages=150, seed=0):
    """Passages of 4 to 9 tokens below 12, which mostly count up."""
    random = np.random.default_rng(seed)
    steps = (
        random.choice([1, 2, 5], n, p=[0.8, 0.1, 0.1]) for n in random.integers(4, 10, passages)
    )
    return {"input_ids": [((random.integers(12) + it.cumsum()) % 12).tolist() for it in steps]}


def counting_by_owner():
    return {f"Süd {number}": counting(30, number) for number in range(4)}
