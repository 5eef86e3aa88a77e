"""What `docs/interface.md` promises. Add to `released.txt` at each release, and never remove.

python harness/tests/shipping/test_public_surface.py >> harness/tests/shipping/released.txt
"""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import click

import weightproof
from weightproof.adapters import registry
from weightproof.cli import COMMANDS, main
from weightproof.gate.flags import FLAGS
from weightproof.program.words import OPERATIONS
from weightproof.results.records import ORACLES, Finding, Results, TargetResult, Witness

RELEASED = Path(__file__).with_name("released.txt")
ADAPTERS_PAGE = (Path(__file__).parents[3] / "docs" / "adapters.md").read_text()
OBJECTS = [
    *weightproof.__all__,
    *("adapters.adapter.Adapter", "adapters.torch.Torch"),
    *("program.contract.Route", "program.contract.Contract", "program.dialect.Dialect"),
    *("program.plan.Step", "program.plan.Setup", "program.plan.Checkpoint"),
]


def is_documented(owner, member):
    """Of what adapters use, only the members that their page names, and each operation's method."""
    named = {*re.findall(r"[\w]+", ADAPTERS_PAGE), *OPERATIONS}
    return not member.startswith("_") and (owner in weightproof.__all__ or member in named)


def parameters(name, function):
    """With the position of each one that can be passed by position, and whether it is needed."""
    for place, p in enumerate(inspect.signature(function).parameters.values()):
        position = "" if p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD) else f" at {place}"
        if is_documented(name, p.name):
            yield f"{name}({p.name}{position}{'' if p.default is p.empty else ', optional'})"


def surface():
    for name in OBJECTS:
        found = resolve_name(f"weightproof.{name}")
        yield name
        if name != "Watch":  # Only weightproof makes one.
            yield from parameters(name, found)
        members = dir(found) if inspect.isclass(found) else ()
        yield from (f"{name}.{member}" for member in members if is_documented(name, member))
    for name in COMMANDS:
        command = main.get_command(click.Context(main), name)
        yield from (f"weightproof {name} {flag}" for p in command.params for flag in p.opts)
    yield from (f"setting {name}" for name in FLAGS)
    yield from (f"oracle {name}" for name in ORACLES)
    for name, kind in OPERATIONS.items():
        yield from (f"operation {name}.{field}" for field in kind.model_fields)
    for record in (Results, TargetResult, Finding, Witness):
        yield from (f"key {record.__name__}.{field}" for field in record.model_fields)
    for name in registry.BUILT_IN:
        routes = registry.adapter(name).contract({"keras": "3.16.0"}).routes
        yield from (f"target {name}, route {route.name}" for route in routes)


def test_everything_that_was_released_is_still_there():
    released = RELEASED.read_text().splitlines()
    assert len(released) > 300
    assert sorted(set(released) - set(surface())) == []


def test_the_manual_names_all_that_the_package_exports(pytestconfig):
    manual = (pytestconfig.rootpath / "docs/interface.md").read_text()
    assert [name for name in OBJECTS if f"{name}`" not in manual] == []


if __name__ == "__main__":
    before = set(RELEASED.read_text().splitlines())
    print(*(line for line in surface() if line not in before), sep="\n")
