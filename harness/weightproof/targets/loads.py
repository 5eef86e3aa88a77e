"""What came through each load of a history, for the report's tables of routes and layouts."""

from collections.abc import Iterator

from weightproof.oracles import expectations
from weightproof.oracles.violation import by_component
from weightproof.program.contract import EVERYTHING
from weightproof.program.history import Event, History, identical
from weightproof.results.records import Resharding, Survival


def layouts(saved: Event, loaded: Event) -> tuple[str, ...]:
    return tuple("{} {}".format(*event.step.after.model.placement) for event in (saved, loaded))


def resharding(history: History) -> Iterator[Resharding]:
    for saved, _, loaded in expectations.loads(history):
        old, new = layouts(saved, loaded)
        lossy = any(expectations.survives(saved, loaded, *EVERYTHING))
        yield Resharding(saved=old, loaded=new, exact=int(not lossy), lossy=int(lossy))


def survival(history: History) -> Iterator[Survival]:
    for saved, _, loaded in expectations.loads(history):
        assert loaded.step.source
        route, setup = loaded.step.source.route, saved.step.after
        # Before any training, a new model's state equals the saved one whatever the route does.
        if not setup.stepped or setup.unsettled:
            continue
        for component, names in by_component(saved.state).items():
            promised = expectations.promised(saved, loaded, component)
            kept = all(identical(saved.state[n], loaded.state.get(n)) for n in promised or names)
            if component in EVERYTHING:
                yield Survival(
                    route=route.name,
                    component=component,
                    promised=bool(promised),
                    kept=int(kept),
                    lost=int(not kept),
                    excuse="" if promised else route.drops.get(component, route.may_skip_optimizer),
                )
