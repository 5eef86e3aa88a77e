"""A planted fault that each night must catch. A gate that cannot turn red proves nothing."""

from collections.abc import Sequence

from weightproof import targets
from weightproof.known.baseline import Known
from weightproof.results.records import Canary
from weightproof.search.engine import INTERRUPTED, Effort, Search

BATCH = 20
BATCHES = 20


def hunt(seed: int, known: Sequence[Known]) -> Canary:
    """Search in small batches, to stop soon after the first confirmed finding."""
    programs = 0
    for batch in range(BATCHES):
        effort = Effort(programs=BATCH, seed=seed * BATCHES + batch, jobs=1)
        results = Search([targets.canary()], effort, known).run().results
        if INTERRUPTED in results.errors:
            raise KeyboardInterrupt
        programs += results.digest.programs
        if results.failures or not results.digest.checks:
            break
    return Canary(caught=bool(results.failures), programs=programs)
