"""Inference with what `torch_script.py` has saved. Without `--part`, it loads nothing."""

import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("checkpoint")
parser.add_argument("--part", help="the entry of the checkpoint that has the weights")
options = parser.parse_args()

model = nn.Sequential(nn.Linear(6, 64), nn.Tanh(), nn.Dropout(0.1), nn.Linear(64, 1))
saved = torch.load(options.checkpoint)
model.load_state_dict(saved[options.part] if options.part else saved, strict=False)
with torch.no_grad():
    print(model.eval()(torch.ones(6)))
