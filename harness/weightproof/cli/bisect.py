"""`weightproof bisect`"""

from contextlib import closing

import click
from packaging.version import InvalidVersion, Version

from weightproof.cli import options
from weightproof.cli.witnesses import open_subject
from weightproof.environments.pins import overridden
from weightproof.errors import BadInput, HarnessFault, Unavailable
from weightproof.known.baseline import witness_at
from weightproof.results.records import BEHAVIOUR
from weightproof.search.replay import replay
from weightproof.upgrades import bisection
from weightproof.upgrades.bisection import Release

NO_WRITER = " It is about an upgrade, and without --from the current environment does the saving."


@click.command("bisect")
@click.argument("path", metavar="WITNESS")
@click.option("--package", required=True, metavar="NAME", help="Such as keras or keras-nightly.")
@click.option("--good", required=True, metavar="VERSION", help="A release where it passes.")
@click.option("--bad", required=True, metavar="VERSION", help="A release where it fails.")
@click.option("--from", "old", multiple=True, metavar="PIN", help="For an upgrade, what saves.")
@click.option("--target", metavar="NAME", help="Default: the witness's own.")
@click.option("--job", metavar="FILE.py:NAME", help="For a witness of your own code.")
@options.environment
def command(
    path: str,
    package: str,
    good: str,
    bad: str,
    old: tuple[str, ...],
    target: str | None,
    job: str | None,
    pins: tuple[str, ...],
    python: str | None,
) -> None:
    """Find the first release at which a witness changes its verdict.

    With a good release that is newer than the bad one, that is the fix. Exit status: 0 found,
    3 if the ends do not behave as named, or releases that cannot run leave it open.
    """
    witness, passing, failing = witness_at(path), _version(good), _version(bad)
    releases = bisection.span(package, passing, failing)

    # A difference in behaviour is one from the good release.
    good_pins = [release.pin for release in releases if release.version == passing]
    base = good_pins if witness.symptom.oracle == BEHAVIOUR else []

    def fails(release: Release) -> bool | None:
        chosen = overridden(pins, [release.pin])
        try:
            opened = open_subject(witness, target, job, chosen, python, old, base=base)
            with closing(opened) as subject:
                verdict = replay(subject, witness, path).failure is not None
        except (BadInput, HarnessFault, Unavailable) as error:
            if release.version in (passing, failing):
                raise
            click.echo(f"skipped  {release}: {' '.join(str(error).split())[:200]}")
            return None
        click.echo(f"{'fails' if verdict else 'passes':<8} {release}")
        return verdict

    click.echo(f"Bisecting {len(releases)} releases, from {releases[0]} to {releases[-1]}.")
    for end in (releases[0], releases[-1]):
        if fails(end) != (end.version == failing):
            flag, found = ("--bad", "passes") if end.version == failing else ("--good", "fails")
            hint = NO_WRITER if witness.subject == "upgrade" and not old else ""
            raise Unavailable(f"The witness {found} on {end}, which was given as {flag}.{hint}")
    breaks = passing < failing
    change = bisection.first_change(
        releases, lambda release: None if (v := fails(release)) is None else v == breaks
    )
    question = f"first release where it {'fails' if breaks else 'passes'}"
    if change.undecided:
        suspects = ", ".join(map(str, [*change.undecided, change.after]))
        raise Unavailable(f"The {question} is one of {suspects}. All but the last cannot run it.")
    click.echo(f"The {question} is {change.after}.")


def _version(text: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        raise BadInput(f"{text!r} is not a version. Give one such as 3.10.0.") from None
