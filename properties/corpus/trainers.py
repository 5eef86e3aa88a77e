"""Published trainers, each with a setup that resumes exactly and one that loses something.

`python trainers.py` writes the tiny models, data and settings that they need into the current
folder. `requirements/corpus.txt` has their releases.
"""

import json
import shlex
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
QUIET = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "WANDB_MODE": "disabled"}


class Trainer(NamedTuple):
    package: str
    command: str
    lossy: str
    """The further arguments with which it loses something."""
    loses: set[str]
    resume: str = ""
    checkpoint: str | None = None
    can_resume: bool = True
    """False if it has no setup that resumes exactly."""
    stop_after: int = 4
    """The update after which a plain run is killed, to establish the truth."""


def script(name: str) -> str:
    return f"python {shlex.quote(str(HERE / name))}"


TRAINERS = {
    "trl": Trainer(
        "trl",
        "trl sft --model_name_or_path llama --dataset_name texts --output_dir {dir} --use_cpu true "
        "--bf16 false --report_to none --max_steps 6 --save_steps 3 --learning_rate 0.01 "
        "--per_device_train_batch_size 2 --use_peft --lora_r 2 --lora_target_modules q_proj",
        "--ignore_data_skip true",
        {"position in the data"},
        resume="--resume_from_checkpoint {checkpoint}",
        checkpoint="checkpoint-*",
    ),
    "litgpt": Trainer(
        "litgpt",
        "litgpt finetune_full gpt --config litgpt.yaml --out_dir {dir}",
        "--resume false",
        {"whole checkpoint"},
    ),
    "lightning": Trainer(
        "jsonargparse",
        f"{script('lightning_cli.py')} fit --trainer.default_root_dir {{dir}} --trainer.logger "
        "false --trainer.max_epochs 3 --optimizer Adam --trainer.enable_progress_bar false",
        "--model.dropout 0.3",
        {"random.torch"},
        resume="--ckpt_path {checkpoint}",
        checkpoint="checkpoints/*.ckpt",
    ),
    "rl_zoo3": Trainer(
        "rl_zoo3",
        "python -m rl_zoo3.train --algo a2c --env CartPole-v1 --conf-file a2c.yml --seed 1 "
        "--save-freq 16 --eval-freq -1 --device cpu -f {dir}",
        "",
        {"model.num_timesteps"},
        resume="-i {checkpoint}",
        checkpoint="a2c/*/rl_model_*.zip",
        can_resume=False,
    ),
    **{
        package: Trainer(package, f"{script(f'{package}_trainer.py')} {{dir}}", "--lossy", loses)
        for package, loses in {
            "ignite": {"schedule"},
            "mmengine": {"random.torch"},
            "skorch": {"optimizer_"},
            "pykeen": {"whole checkpoint"},
            "deepxde": {"lr_scheduler"},
            "torchtnt": {"position in the data", "progress.train_progress", "modules.swa_model"},
        }.items()
    },
}


def write_setups() -> None:
    import litgpt
    import tokenizers
    import torch
    import transformers

    torch.manual_seed(0)
    vocabulary = ["<s>", "</s>", "?", *"abcdefghijklm"]
    numbered = {word: number for number, word in enumerate(vocabulary)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(numbered, unk_token="?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    texts = [" ".join(vocabulary[n] for n in torch.randint(3, 16, (6,))) for _ in range(10)]

    marks = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "?"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **marks).save_pretrained(
        "llama"
    )
    llama = transformers.LlamaConfig(
        vocab_size=16,
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    transformers.LlamaForCausalLM(llama).save_pretrained("llama")
    Path("texts").mkdir()
    Path("texts/train.jsonl").write_text("\n".join(json.dumps({"text": t}) for t in texts[:8]))

    gpt = {"name": "gpt", "block_size": 64, "vocab_size": 16, "padding_multiple": 8}
    gpt |= {"n_layer": 1, "n_head": 2, "n_embd": 16}
    Path("gpt").mkdir()
    tokenizer.save("gpt/tokenizer.json")
    torch.save(litgpt.GPT(litgpt.Config(**gpt)).state_dict(), "gpt/lit_model.pth")
    pairs = {"json_path": "pairs.json", "val_split_fraction": 0.2, "num_workers": 0}
    steps = {"save_interval": 3, "epochs": 2, "max_steps": 7, "lr_warmup_steps": 2}
    a2c = {"n_timesteps": 48, "n_steps": 8, "policy": "MlpPolicy"}
    files = {
        "gpt/model_config.yaml": gpt,
        "gpt/tokenizer_config.json": marks | {"tokenizer_class": "Words"},
        "pairs.json": [{"instruction": text, "output": text[::-1]} for text in texts],
        "litgpt.yaml": {
            "precision": "32-true",
            "resume": "auto",
            "data": {"class_path": "litgpt.data.JSON", "init_args": pairs},
            "train": steps | {"global_batch_size": 2, "micro_batch_size": 2},
            "eval": {
                "interval": 99,
                "max_new_tokens": 2,
                "max_iters": 1,
                "final_validation": False,
            },
        },
        "a2c.yml": {"CartPole-v1": a2c | {"policy_kwargs": "dict(net_arch=[8])"}},
    }
    for name, content in files.items():
        Path(name).write_text(json.dumps(content))  # YAML takes JSON too.


if __name__ == "__main__":
    write_setups()
