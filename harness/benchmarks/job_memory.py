"""The memory and disk that a default check of a large job takes, as its cuts go by.

    python harness/benchmarks/job_memory.py

The job below has 10 million parameters and 100 steps. The workers import this file for it.
"""

import os
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import weightproof

WIDTH, LAYERS, STEPS = 1000, 10, 100


def build(seed: int) -> dict[str, Any]:
    import torch

    torch.manual_seed(seed)
    model = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS)))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    return {"model": model, "optimizer": optimizer}


def step(run: dict[str, Any]) -> float:
    import torch

    inputs = torch.randn(2, WIDTH)
    loss = (run["model"](inputs) - inputs).square().mean()
    loss.backward()
    run["optimizer"].step()
    run["optimizer"].zero_grad()
    return float(loss.detach())


def save(run: dict[str, Any], folder: Path) -> None:
    import torch

    parts = {name: part.state_dict() for name, part in run.items()}
    torch.save({**parts, "rng": torch.get_rng_state()}, folder / "last.pt")


def load(folder: Path, seed: int) -> dict[str, Any]:
    import torch

    run, checkpoint = build(seed), torch.load(folder / "last.pt")
    for name, part in run.items():
        part.load_state_dict(checkpoint[name])
    torch.set_rng_state(checkpoint["rng"])
    return run


job = weightproof.Job(build, step, save, load, STEPS)


def usage(scratch: Path) -> tuple[int, int, int]:
    """Resident bytes of the controller and of its workers, and bytes in their temporary files."""
    import psutil

    controller = psutil.Process()
    try:
        workers = sum(child.memory_info().rss for child in controller.children(recursive=True))
        disk = sum(path.stat().st_size for path in scratch.rglob("*"))
    except (OSError, psutil.Error):  # A worker or a checkpoint has just gone.
        return 0, 0, 0
    return controller.memory_info().rss, workers, disk


def measure(scratch: Path) -> None:
    from weightproof.check.subject import request
    from weightproof.search.engine import Effort, Observer, Search
    from weightproof.workers.environment import Environment

    samples: list[tuple[int, int, int]] = []

    def sample() -> None:
        while True:
            samples.append(usage(scratch))
            time.sleep(0.1)

    def report(label: str) -> None:
        peaks = (max(column) / 1e6 for column in zip(*samples, strict=True))
        print(f"{label:20}" + "".join(f"{peak:12.0f}" for peak in peaks), flush=True)
        samples.clear()

    class Reporter(Observer):
        def program(self, name: str, programs: int) -> None:
            cuts = programs - 1  # The first program only saves.
            if cuts % 20 == 1 and cuts <= STEPS + 1:
                report(f"up to cut {cuts}")

    threading.Thread(target=sample, daemon=True).start()
    print(f"{'peak MB':20}{'controller':>12}{'workers':>12}{'disk':>12}")
    wanted = request(f"{__file__}:job", Environment(), endless=False)
    results = Search([wanted], Effort(jobs=1), observer=Reporter()).run().results
    report("mixed programs")
    print(*results.doubts, *(finding.summary for finding in results.findings), sep="\n")
    print(
        f"exit status {results.exit_status}, {results.digest.programs} programs, "
        f"wall {results.seconds:.0f} s, CPU {sum(os.times()[:4]):.0f} s"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        measure(Path(tempfile.tempdir))
