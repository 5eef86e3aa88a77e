"""Each step of a program as source, which both the worker and a standalone script run."""

from weightproof.adapters.source import block, lines
from weightproof.models.program import FIRST_ADAPTER, Recipe, Step


def definitions(recipe: Recipe) -> list[str]:
    parts = [recipe.definitions, block("def build(seed=0)", recipe.build)]
    if recipe.forward:
        parts.append(block("def forward(model)", f"return {recipe.forward}"))
        parts.append(block("def predict(model)", "return evaluate(model, forward)"))
    return [part for part in parts if part]


def of_step(step: Step, recipe: Recipe) -> str:
    """After a load, `previous` is the model that was saved. The next step trains that one too."""
    if step.action == "build":
        return "model = build()"
    if step.action not in ("save", "load"):
        source = _filled(recipe.operations[step.action], step, step.name)
        return lines(source, trains_both(step) and source.replace("(model", "(previous"))
    save, load, *further = recipe.routes[step.name]
    if step.action == "save":
        return _filled(save, step, "")
    others = [name for name in step.after.adapters if name != step.after.active]
    return lines(
        "previous = model",
        _filled(load, step, step.after.active),
        *(_filled(source, step, name) for source in further for name in others),
    )


def trains_both(step: Step) -> bool:
    return step.action == "train" and bool(step.before.loaded_by)


def _filled(source: str, step: Step, adapter: str) -> str:
    """PEFT gives each adapter but the first a folder of its own."""
    saved = f"/saved_{step.position}"
    own = saved if adapter in ("", FIRST_ADAPTER) else f"{saved}/{adapter}"
    places = {"{place}": f"folder + {saved!r}", "{own_place}": f"folder + {own!r}"}
    places |= {"{adapter!r}": repr(adapter)}
    places |= {".to({dtype})": ".to(torch.bfloat16)" if step.after.cast else ""}
    for mark, text in places.items():
        source = source.replace(mark, text)
    return source
