"""The transformers Trainer on a tiny random GPT-2, resumed from its own checkpoints.

It shows how any library's callback can drive a `Watch`.
"""

import torch
from transformers import (
    GPT2Config,
    GPT2LMHeadModel,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)
from transformers.trainer_utils import get_last_checkpoint

import weightproof


class Watching(TrainerCallback):
    def __init__(self, watch: weightproof.Watch) -> None:
        self.watch = watch

    def on_step_begin(self, args, state, control, *, model, optimizer, lr_scheduler, **_) -> None:
        self.watch.step({"model": model, "optimizer": optimizer, "scheduler": lr_scheduler})
        self.watch.output(global_step=state.global_step)


def train(watch: weightproof.Watch) -> None:
    set_seed(watch.seed)
    config = GPT2Config(vocab_size=32, n_positions=8, n_embd=16, n_layer=1, n_head=2)
    texts = [{"input_ids": ids, "labels": ids} for ids in torch.randint(32, (12, 8))]
    arguments = TrainingArguments(
        output_dir=str(watch.folder),
        seed=watch.seed,
        max_steps=8,
        per_device_train_batch_size=4,
        learning_rate=0.01,
        warmup_steps=2,
        save_steps=1,
        save_total_limit=1,
        use_cpu=True,
        report_to="none",
        disable_tqdm=True,
    )
    trainer = Trainer(
        GPT2LMHeadModel(config), arguments, train_dataset=texts, callbacks=[Watching(watch)]
    )
    trainer.train(resume_from_checkpoint=get_last_checkpoint(str(watch.folder)))


job = weightproof.Loop(train)
