"""`weightproof check`: does a user's own training code resume exactly?"""

import contextlib
import sys
from typing import Any

import click

from weightproof import environments
from weightproof.check.forms import Command
from weightproof.check.subject import JobSubject, Scope, locate, request
from weightproof.cli import options
from weightproof.errors import BadInput
from weightproof.gate.settings import load


@click.command(cls=options.TakingACommand)
@click.argument("job", metavar="FILE.py:NAME | -- COMMAND...", required=False)
@click.option("--record", is_flag=True, help="Only add a checkpoint to the job's golden folder.")
@options.named("resume", "checkpoint", "no-resume", "evaluate", "resume-with")
@options.named("ignore", "allow-write", "crashes", "tolerance", "verbose")
@options.environment
@options.searching
def command(job: str | None, record: bool, words: list[str], **flags: Any) -> None:
    """Check that your own code trains what you think, resumes exactly, and delivers its model.

    COMMAND is any command that trains, as it is. It is restarted from each checkpoint that it
    writes. In it, {dir} stands for a scratch folder; without that, it runs in a scratch folder.

    NAME is a weightproof.Job, Loop or Command at the top level of the file. A job is saved, stopped
    and loaded after every step, and then put through one round of mixed programs. With --budget the
    whole check takes that long; --programs gives the number of mixed programs.
    """
    if not job and len(words) == 1 and ".py:" in words[0]:
        job, words = words[0], []
    if bool(job) == bool(words):
        raise BadInput("Give either FILE.py:NAME, or a command after --, as in: -- python train.py")
    for name in ("resume", "checkpoint", "no-resume", "evaluate", "resume-with"):
        if job and flags[name.replace("-", "_")]:
            raise BadInput(f"--{name} and its like are for a command, which stands after --.")
    if job:
        locate(job)
    settings = load(flags)
    checked = job or Command(
        words,
        () if settings.no_resume and not flags["resume"] else settings.resume,
        settings.checkpoint,
        no_resume=settings.no_resume,
        evaluate=settings.evaluate,
        resume_with=settings.resume_with,
    )
    environment = environments.resolve(settings.pins, settings.python, None)
    scope = Scope.of(settings)
    if record:
        with contextlib.closing(JobSubject(checked, environment, scope)) as subject:
            subject.start()
            click.echo(f"Recorded {subject.record_golden(settings.seed)}")
        return
    endless = bool(settings.budget or settings.programs)
    wanted = request(checked, environment, scope, endless=endless)
    sys.exit(options.search([wanted], settings).results.exit_status)
