"""How code that owns its loop lets weightproof see each step."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from weightproof.state import support


class Watch:
    """What a `Loop` is called with.

    A cut is a preemption: the loop is stopped as a step begins, and is called again with `folder`
    as it was left. Every step after which the loop saved into `folder` is a cut.
    """

    def __init__(
        self,
        seed: int,
        folder: Path,
        on_step: Callable[[Any], None],
        on_output: Callable[[dict[str, Any]], None],
    ) -> None:
        self.seed = seed
        self.folder = folder
        """Where checkpoints go. It is empty at first, and holds them when the loop must resume."""
        self._on_step = on_step
        self._on_output = on_output

    def step(self, run: Any) -> None:
        """Call as each step begins, with any object or dict that holds the training state.

        To a dict, the callbacks of a Lightning, Hugging Face or Keras trainer are added.
        """
        if isinstance(run, dict):
            given, (*_, callbacks) = set(map(id, run.values())), support.calling_trainer()
            if others := {name: c for name, c in callbacks.items() if id(c) not in given}:
                run = others | run
        self._on_step(run)

    def output(self, **values: Any) -> None:
        """Call during a step with anything else to compare, such as its batch and its loss."""
        self._on_output(values)

    def lightning(self, **more: Any) -> Any:
        """A callback for Lightning's `Trainer` that makes both calls. `more` is further state."""
        from weightproof.state.libraries import lightning

        names = [name for name in ("lightning.pytorch", "pytorch_lightning") if name in sys.modules]
        bases = [importlib.import_module(name).Callback for name in names or ["lightning.pytorch"]]

        def begin(_: Any, trainer: Any, model: Any, batch: Any, index: int) -> None:
            self.step(lightning.parts(trainer, model) | more)
            self.output(batch=batch, epoch=trainer.current_epoch, global_step=trainer.global_step)

        def end(_: Any, trainer: Any, model: Any, result: Any, batch: Any, index: int) -> None:
            self.output(loss=result.get("loss") if isinstance(result, dict) else result)

        hooks = {"on_train_batch_start": begin, "on_train_batch_end": end}
        return type("Watching", tuple(bases), hooks | {"__module__": __name__})()

    def keras(self, **more: Any) -> Any:
        """A callback for Keras's `fit`. `more` is further state, such as other callbacks."""

        # Not the logs: they average over the epoch so far, which a resumed run cannot know.
        def begin(callback: Any, batch: int, logs: Any = None) -> None:
            self.step({"model": callback.model, **more})

        # Keras 3 and tf-keras may both be imported, and only the model tells which one trains.
        def set_model(callback: Any, model: Any) -> None:
            homes = {base.__module__.partition(".")[0] for base in type(model).__mro__}
            callback.__class__ = watching("tf_keras" if "tf_keras" in homes else "keras")
            vars(callback).update({**vars(type(callback)()), **vars(callback)})
            type(callback).__bases__[0].set_model(callback, model)  # type: ignore[attr-defined]

        def watching(package: str) -> Any:
            base = importlib.import_module(package).callbacks.Callback
            hooks = {"on_train_batch_begin": begin, "set_model": set_model}
            return type("Watching", (base,), hooks | {"__module__": __name__})

        return watching("tf_keras" if "tf_keras" in sys.modules else "keras")()
