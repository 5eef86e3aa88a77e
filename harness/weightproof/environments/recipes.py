"""What old releases need beyond what their metadata says."""

import platform
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement

from weightproof.environments.pins import admits, exact_version, project

_ON_X86_LINUX = sys.platform == "linux" and platform.machine() == "x86_64"
TENSORFLOW = "tensorflow-cpu" if _ON_X86_LINUX else "tensorflow"

STACKS = {
    "keras-jax": ("keras", "jax"),
    "keras-tensorflow": ("keras", TENSORFLOW),
    "tf-keras": ("tf-keras",),
    "tensorflow": (TENSORFLOW,),
    "tf1-graph": (TENSORFLOW,),
    "tf-estimator": (f"{TENSORFLOW}<2.16",),
}
"""What a full environment holds for a target. The torch targets and users' jobs have no entry, so
they always get an overlay: torch is gigabytes, and only the user knows what a job imports."""


@dataclass(frozen=True)
class Rule:
    """What goes with the releases in `applies_to`, on the given `target` or on any."""

    applies_to: str
    companions: tuple[str, ...] = ()
    target: str | None = None
    pythons: tuple[str, ...] = ()
    """If given, only a full environment will do, on one of these. The first is preferred."""
    complete: bool = False
    """The declared dependencies are harmful, and the companions are all that is needed."""


RULES = (
    Rule("keras<=3.9.2", ("jax==0.4.38", "jaxlib==0.4.38"), target="keras-jax"),
    Rule("keras-mxnet<2.2.4", ("keras-applications==1.0.4", "keras-preprocessing==1.0.2")),
    # Resolving would put Keras 2.11 into the same folder, and bring an h5py that cannot load.
    Rule(
        "keras-mxnet",
        (
            *("keras-applications==1.0.6", "keras-preprocessing==1.0.5", "mxnet==1.3.1"),
            *("numpy==1.19.5", "scipy==1.5.4", "h5py==2.10.0", "pyyaml==6.0.1", "six==1.17.0"),
            *("requests==2.27.1", "urllib3<1.27", "charset-normalizer<2.1", "idna", "certifi"),
        ),
        pythons=("3.6", "3.7", "3.8"),
        complete=True,
    ),
    Rule("singa", ("numpy==1.19.5", "onnx==1.6.0"), pythons=("3.6",)),
    Rule("tensorflow<2.2", ("protobuf<3.21", "numpy<1.20"), pythons=("3.7", "3.6")),
    Rule("tensorflow<2.8", ("protobuf<3.21", "numpy<1.20"), pythons=("3.8", "3.7")),
    Rule("tensorflow<2.12", ("protobuf<3.21", "numpy<1.24"), pythons=("3.10", "3.9", "3.8")),
    Rule("tensorflow<2.16", pythons=("3.11", "3.10", "3.9")),
    Rule("tensorflow-estimator>=2.12", pythons=("3.11", "3.10", "3.9")),
)
"""Where two rules speak of the same thing, the earlier one wins. A pin beats them all."""


@dataclass(frozen=True)
class Recipe:
    pins: tuple[Requirement, ...]
    """The ones that were asked for, then their companions."""
    stack: tuple[Requirement, ...] | None
    """What a full environment needs besides; `None` if there cannot be one."""
    pythons: tuple[str, ...]
    complete: bool


def recipe_for(pins: Sequence[Requirement], target: str | None) -> Recipe:
    rules = [r for r in RULES if r.target in (None, target) and any(_fits(r, p) for p in pins)]
    chosen = {project(pin.name): pin for pin in pins}
    for companion in (Requirement(text) for rule in rules for text in rule.companions):
        chosen.setdefault(project(companion.name), companion)
    stack = [Requirement(text) for text in STACKS.get(target or "", ())]
    missing = tuple(part for part in stack if project(part.name) not in chosen)
    return Recipe(
        pins=tuple(chosen.values()),
        stack=missing if stack else None,
        pythons=next((rule.pythons for rule in rules if rule.pythons), ()),
        complete=any(rule.complete for rule in rules),
    )


def _fits(rule: Rule, pin: Requirement) -> bool:
    releases, version = Requirement(rule.applies_to), exact_version(pin)
    if releases.name != project(pin.name):
        return False
    return admits(releases, str(version)) if version else not releases.specifier
