"""Which targets are of whole models, and the family that some flags choose."""

from collections.abc import Sequence

from weightproof.adapters import registry
from weightproof.adapters.platform import Platform
from weightproof.errors import BadInput, unknown
from weightproof.models import own
from weightproof.models.families import FAMILIES, Family
from weightproof.targets.users import ClassName


def names() -> list[str]:
    """Of all targets."""
    return [*registry.names(), *FAMILIES]


def platform(name: str) -> Platform:
    if name not in names():
        raise unknown("target", name, names())
    return FAMILIES[name]() if name in FAMILIES else registry.adapter(name)


def family(name: str, references: Sequence[ClassName] = ()) -> Family | None:
    """`None` if the target's adapter is to run its own programs."""
    target = platform(name)
    if whole := [one for one in references if own.is_whole(one, name)]:
        return own.Own(target, sorted(references, key=lambda one: one not in whole))
    if references and isinstance(target, Family):
        raise BadInput(f"{references[0]} needs torch or a Keras target, not {name}.")
    return target if isinstance(target, Family) else None
