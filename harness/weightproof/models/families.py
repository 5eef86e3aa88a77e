"""The kinds of whole models, and the sequences that the sweep gives each of them."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from weightproof.adapters.platform import Platform
from weightproof.adapters.source import call
from weightproof.check.run.launcher import BOOTSTRAP
from weightproof.models.program import ModelProgram, Recipe

RUNTIME = "weightproof.models.runtime."
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


class Family(Platform):
    """Its runtime has `catalogue()`, `recipe(model, options)` and `leaves(model)`."""

    # The worker's interpreter need not have weightproof, whose fingerprints the leaves are.
    prelude = (
        f"import sys\nsys.path.insert(0, {str(BOOTSTRAP)!r})\nimport weightproof\ndel sys.path[0]"
    )
    variables: Mapping[str, str] = OFFLINE
    script_variables: Mapping[str, str] = {}
    """Those of them that select the framework, which a script has to set too."""
    things: ClassVar[str]
    """What the catalogue lists."""
    plainest: ClassVar[Sequence[str]] = ()
    """A bug that one of these models has too is one of the library's shared code."""
    has_shared_causes: ClassVar[bool] = False
    """Whether the same failure in two models is one finding, even if the plainest lack it."""
    sequences: ClassVar[Sequence[str]]
    """Each model goes through all of these. `{module}` is the name of one of its modules."""
    sequences_of_options: ClassVar[Sequence[str]] = ()
    flags: Sequence[str] = ()
    """What `weightproof replay` needs to reach these models again."""

    def question(self, program: ModelProgram) -> str:
        """The expression for the program's recipe."""
        return call("recipe", program.model, program.options)

    def completed(self, program: ModelProgram, found: Recipe | str) -> Recipe | str:
        """What the worker has answered. A text says why the model cannot be built."""
        return found

    def listing(self) -> str:
        """The expression for the models of each kind."""
        return "catalogue()"


class Transformers(Family):
    name, runtime = "transformers", f"{RUNTIME}transformers_models"
    install, packages = "pip install torch transformers", ("transformers", "torch")
    preload = ("transformers.models.llama.modeling_llama", "torch._dynamo")
    slowness = 2
    things, plainest, has_shared_causes = "model types", ("LlamaForCausalLM",), True
    sequences = (
        "set_weights reload:pretrained train",
        "resize set_weights reload:sharded",
        "freeze reload:deepcopy untie set_weights cast reload:pretrained",
    )
    sequences_of_options = ("set_weights reload:pretrained resize reload:pretrained",)


class Peft(Family):
    name, runtime = "peft", f"{RUNTIME}peft_methods"
    install, packages = "pip install peft", ("peft", "transformers", "torch")
    preload = Transformers.preload
    things, plainest = "methods", ("LoraConfig", "PromptTuningConfig")
    sequences = (
        "set_weights train reload:adapter train disable reload:deepcopy set_weights",
        "set_weights merge reload:adapter merge unmerge train merge disable unload",
        "set_weights add:second switch:second set_weights reload:adapter switch:default "
        "delete:second train",
        "set_weights add:{module} reload:adapter switch:{module} set_weights delete:default "
        "reload:adapter",
    )
    sequences_of_options = (
        "set_weights reload:adapter train disable merge unmerge",
        "set_weights add:second switch:second set_weights reload:adapter switch:default unload",
    )


FAMILIES = {family.name: family for family in (Transformers, Peft)}
