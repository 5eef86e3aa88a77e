"""The command that runs a `Loop`, whose `Watch` announces the steps.

Its arguments are the file, the name, and the folders to import from.
"""

import sys
from pathlib import Path

from weightproof.check.forms import Job, Loop
from weightproof.check.observer import loading, startup
from weightproof.check.observer.steps import Steps
from weightproof.check.watch import Watch
from weightproof.state.randomness import seed_global


def _load(file: str, name: str, *paths: str) -> Loop:
    job = loading.load(Path(file), name, list(paths))
    assert isinstance(job, Job | Loop)
    return job if isinstance(job, Loop) else _as_loop(job)


def main(*arguments: str) -> None:
    loop, plan = _load(*arguments), startup.read_plan()
    steps, sys.argv = Steps(loop.readers), [arguments[0]]
    seed_global(plan["seed"] if plan["reseed"] else plan["entropy"])
    loop.train(Watch(plan["seed"], Path(plan["folder"]), steps.begin, lambda v: steps.output(**v)))


def _as_loop(job: Job) -> Loop:
    """The job, saving twice into one folder. After a restart it takes a step, and saves again."""
    saves = (1, 2) if job.steps > 2 else (0, 1)

    def train(watch: Watch) -> None:
        resumes = any(watch.folder.iterdir())
        run = job.load(watch.folder, watch.seed) if resumes else job.build(watch.seed)
        for done in range(1 if resumes else min(job.steps, 3)):
            if done in saves and not resumes:
                job.save(run, watch.folder)
            watch.step(run)
            result = job.step(run)
            watch.output(result=None if result is run else result)
        if resumes or job.steps == 1:
            job.save(run, watch.folder)

    return Loop(train, readers=job.readers)


if __name__ == "__main__":
    del sys.path[0]  # It is this file's folder.
    __name__ = "weightproof"  # Its frames are none of the user's.
    main(*sys.argv[1:])
