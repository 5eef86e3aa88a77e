"""Models, schedulers and averages as their authors write them, some with a mistake."""

import torch
from torch import nn


class Caching(nn.Module):
    """It keeps a mask and the last output, which nothing needs to save."""

    def __init__(self):
        super().__init__()
        self.linear, self.mask, self.last = nn.LazyLinear(4), None, None
        self.register_buffer("positions", torch.arange(4.0), persistent=False)

    def forward(self, x, scale):
        if self.mask is None:
            self.mask = torch.ones(4).tril(-1) if x.ndim > 2 else torch.ones(4)
        self.last = (y := self.linear(x) * self.mask * scale + self.positions).detach()
        return {"logits": y, "tokens": y.argmax(-1)}


class Warming(nn.Linear):
    """Its count is not saved, and acts only after a hundred steps."""

    def __init__(self):
        super().__init__(4, 4)
        self.calls = 0

    def forward(self, x):
        self.calls += self.training
        return super().forward(x) * (2 if self.calls >= 100 else 1)


def caching():
    return Caching(), {"x": torch.randn(2, 3), "scale": 2.0}


def warming():
    return Warming(), torch.randn(2, 4)


def without_a_batch():
    return Warming()


def llama():
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=16, num_hidden_layers=1, **sizes)
    return transformers.LlamaForCausalLM(config), {"input_ids": torch.randint(16, (2, 4))}


def adapted_llama():
    import peft

    model, batch = llama()
    return peft.get_peft_model(model, peft.LoraConfig(r=2)), batch


class Halving:
    def __init__(self, optimizer, warmup_steps=1000):
        self.optimizer, self.warmup_steps, self.steps = optimizer, warmup_steps, 0

    def step(self):
        self.steps += 1
        for group in self.optimizer.param_groups:
            group["lr"] = 0.1 * 0.5 ** max(0, self.steps - self.warmup_steps)

    def state_dict(self):
        return {"steps": self.steps}

    def load_state_dict(self, state):
        self.steps = state["steps"]


class Restarting(Halving):
    def load_state_dict(self, state):
        pass


class Average:
    def __init__(self, model, decay=0.999):
        self.decay, self.updates = decay, 0
        self.shadow = [weight.detach().clone() for weight in model.parameters()]

    def update(self, model):
        self.updates += 1
        for shadow, weight in zip(self.shadow, model.parameters(), strict=True):
            shadow.lerp_(weight.detach(), 1 - min(self.decay, self.updates / (10 + self.updates)))

    def state_dict(self):
        return {"shadow": self.shadow, "updates": self.updates}

    def load_state_dict(self, state):
        self.shadow, self.updates = state["shadow"], state.get("updates", 0)


class Uncounted(Average):
    def state_dict(self):
        return {"shadow": self.shadow}
