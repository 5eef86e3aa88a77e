"""The flags that the command line and pytest share. Each sets the setting of the same name.

pytest imports this in every project that has weightproof installed, so it must stay light.
"""

from typing import NamedTuple


class Flag(NamedTuple):
    name: str
    metavar: str
    """Empty for a switch."""
    help: str
    repeats: bool = False

    @property
    def key(self) -> str:
        """The name of the setting's field."""
        if self.name in ("target", "layer", "optimizer", "model", "scheduler", "ema"):
            return f"{self.name}s"
        return "pins" if self.name == "with" else self.name.replace("-", "_")


FLAGS = {
    flag.name: flag
    for flag in (
        Flag("target", "NAME", "Search this target. Default: every installed one.", repeats=True),
        Flag("vocabulary", "basic|full", "What programs are made of. Default: full."),
        Flag(
            "layer",
            "REF",
            "Check your own layer: FILE.py:NAME, module:NAME, or a module for all of its layers.",
            repeats=True,
        ),
        Flag("optimizer", "REF", "Check your own optimizer, named like a layer.", repeats=True),
        Flag(
            "model",
            "REF",
            "Check your own model: a function that returns it and a batch of inputs for it.",
            repeats=True,
        ),
        Flag("scheduler", "REF", "Check your own torch scheduler.", repeats=True),
        Flag("ema", "REF", "Check your own class for a moving average in torch.", repeats=True),
        Flag(
            "base",
            "REF",
            "Compare with this build: a pin such as keras==3.16.0, a wheel, or a checkout.",
            repeats=True,
        ),
        Flag("resume", "ARGS", "Appended to the command for a restart. Default: nothing."),
        Flag(
            "checkpoint",
            "GLOB",
            "The command's checkpoints, from its scratch folder. {checkpoint} is the newest.",
        ),
        Flag("no-resume", "", "The command is not meant to resume. Check all else."),
        Flag(
            "evaluate",
            "COMMAND",
            "A command that uses what training left in {dir}. Its model must be a trained one.",
            repeats=True,
        ),
        Flag("resume-with", "COMMAND", "A whole command that goes on from {dir}, with changes."),
        Flag(
            "ignore",
            "PATTERN",
            "Variables and files that are neither read nor compared, such as 'timer.*'.",
            repeats=True,
        ),
        Flag("allow-write", "PATH", "A further folder that the command may change.", repeats=True),
        Flag("verbose", "", "List the steps, state and files that were found, and what was not."),
        Flag("crashes", "", "Also kill the run inside its saves, and fill its disk."),
        Flag(
            "tolerance",
            "auto|exact",
            "auto lets later steps differ as much as uninterrupted runs do. Default: exact.",
        ),
        Flag("with", "PIN", "Use this release, such as keras==3.10.0.", repeats=True),
        Flag("python", "PATH", "Run the framework in this interpreter."),
        Flag(
            "profile",
            "commit|nightly",
            "commit (default) is quick and repeatable. nightly has a time budget, a fresh seed, "
            "a canary and a history.",
        ),
        Flag("budget", "TIME", "Wall time for the whole search, such as 90s, 5m or 1h30m."),
        Flag("programs", "N", "Stop after this many programs on each target."),
        Flag("fail-fast", "", "Stop at the first new finding."),
        Flag("seed", "N", "Default: a fresh one with a budget or at night, otherwise 0."),
        Flag("jobs", "N", "Workers that run side by side. Default: the cores, at most 4."),
        Flag("shard", "I/N", "Be machine I of N; `weightproof merge` joins their results."),
        Flag("baseline", "DIR", "Accepted findings. Default: reports/baseline."),
        Flag("no-baseline", "", "Use no stored finding or witness at all."),
        Flag(
            "history",
            "DIR",
            "Compare with the runs kept here, and keep this one. "
            "Default at night: reports/history.",
        ),
        Flag("out", "DIR", "Where results and the report go. Default: reports/latest."),
    )
}
