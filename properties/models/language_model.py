"""A model with token inputs, for `weightproof run --target torch --model FILE:NAME`."""

import torch
from torch import nn


class LanguageModel(nn.Module):
    """It favours the tokens that it has seen most often in training."""

    def __init__(self, saves_counts):
        super().__init__()
        self.embedding = nn.Embedding(16, 8)
        self.block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.head = nn.Linear(8, 16, bias=False)
        self.head.weight = self.embedding.weight
        self.register_buffer("counts", torch.ones(16), persistent=saves_counts)

    def forward(self, tokens):
        if self.training:
            self.counts += tokens.flatten().bincount(minlength=16)
        return self.head(self.block(self.embedding(tokens))) + self.counts.log()


def sound():
    return LanguageModel(saves_counts=True), torch.randint(16, (2, 6))


def forgetful():
    return LanguageModel(saves_counts=False), torch.randint(16, (2, 6))
