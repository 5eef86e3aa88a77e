"""How many one-line regressions `--base` reports, one at a time, on one job.

    python harness/benchmarks/base_mutants.py keras-torch --size 40 --seed N [--budget 2m]

Each is written into a copy of the installed package, which is then the change. The installed one is
its base. The whole command is timed, with its imports.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mutation import population
from mutation.population import Mutant

from weightproof.results import folder


def write_checkout(mutant: Mutant, target: Path) -> Path:
    """All but the mutated file are links. Returns the installed package."""
    *packages, _ = parts = mutant.path.parts[-mutant.module.count(".") - 1 :]
    if mutant.path.name == "__init__.py":
        *packages, _ = parts = mutant.path.parts[-len(parts) - 1 :]
    installed = mutant.path.parents[len(packages)]
    for depth in range(1, len(parts)):
        here = Path(*parts[:depth])
        (target / here).mkdir(parents=True)
        for entry in (installed / here).iterdir():
            if entry.name != parts[depth]:
                (target / here / entry.name).symlink_to(entry)
    target.joinpath(*parts).write_text(population.mutated(mutant.path, [mutant]))
    return installed / parts[0]


def reported(mutant: Mutant, target: str, budget: str) -> bool:
    with tempfile.TemporaryDirectory() as name:
        home, began = Path(name), time.monotonic()
        package = write_checkout(mutant, home / "change")
        (home / "base").mkdir()
        (home / "base" / package.name).symlink_to(package)
        path = os.pathsep.join([str(home / "change"), os.environ.get("PYTHONPATH", "")])
        variables = os.environ | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}
        flags = f"--target {target} --base base --budget {budget} --jobs 1 --seed 0 --fail-fast"
        command = [sys.executable, "-m", "weightproof", "run", *flags.split()]
        done = subprocess.run(command, cwd=home, env=variables, capture_output=True, text=True)
        if done.returncode == 2:
            raise SystemExit(done.stderr)
        results = folder.load_results(home / "reports/latest")
    [result] = results.targets
    said = [f.summary for f in results.failures] or [*results.doubts, *result.notes[:1]]
    seconds = time.monotonic() - began
    print(f"{mutant}\n    {seconds:.0f} s, {result.programs} programs: {said[0][:150]}", flush=True)
    return bool(results.failures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=list(population.AREAS))
    parser.add_argument("--size", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0, help="of the sample")
    parser.add_argument("--budget", default="2m")
    arguments = parser.parse_args()
    sample = population.sample(arguments.target, arguments.seed, arguments.size)
    caught = sum(reported(mutant, arguments.target, arguments.budget) for mutant in sample)
    print(f"Reported {caught} of {len(sample)}.")


if __name__ == "__main__":
    main()
