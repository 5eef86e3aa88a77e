"""What checking an unmodified command costs, against running it.

    python harness/benchmarks/commands.py speed | memory | corpus | crashes

speed:   all cuts of a small torch script, against one run of it.
memory:  a script with 1 GB of state, and one with 1 GB of data, against one run of each.
corpus:  each published trainer, or those that are named, against one run of it.
crashes: --crashes on the Trainer's script, against ckpt-chaos on the same. Further words are
         ckpt-chaos's, such as `--max-points 4`.
"""

import os
import re
import runpy
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from whole_commands import cost

from weightproof.results import folder

EXAMPLES = Path(__file__).absolute().parents[2] / "properties" / "commands"
CHECK = ("-m", "weightproof", "check")
RUNNING = "import os, sys; os.execvp(sys.argv[1], sys.argv[1:])"
WIDTH, LAYERS = 2048, 20
"""With Adam's two slots, the weights make a state of 1 GB."""


def speed() -> None:
    script, ratios = str(EXAMPLES / "torch_script.py"), []
    for _ in range(3):
        once = cost(script)
        checked = cost(*CHECK, "--resume=--resume out/last.pt", "--", sys.executable, script)
        print(f"one run {once.cpu:.1f} CPU s, the check {checked.cpu:.1f}", flush=True)
        ratios.append(checked.cpu / once.cpu)
    print(f"median ratio {statistics.median(ratios):.2f}")


def memory() -> None:
    for large, checks in {"state": ([], ["--crashes"]), "data": ([],)}.items():
        once = cost(__file__, "train", large)
        print(f"1 GB of {large}: {once.memory / 1e9:.2f} GB, {once.cpu:.0f} CPU s", flush=True)
        for flags in checks:
            checked = cost(*CHECK, *flags, "--", sys.executable, __file__, "train", large)
            print(
                f"  {' '.join(['check', *flags])}: {checked.memory / once.memory:.2f} times the "
                f"memory, {checked.disk / 1e9:.1f} GB of disk, {checked.cpu:.0f} CPU s",
                flush=True,
            )


def corpus() -> None:
    """The environment of `make corpus` must be first on the PATH."""
    trainers = EXAMPLES.with_name("corpus") / "trainers.py"
    found, ratios = runpy.run_path(str(trainers)), defaultdict[str, list[float]](list)
    os.environ.update(found["QUIET"])
    with tempfile.TemporaryDirectory() as setups:
        subprocess.run([sys.executable, trainers], cwd=setups, check=True, capture_output=True)
        for name in sys.argv[2:] or found["TRAINERS"]:
            trainer = found["TRAINERS"][name]
            words = shlex.split(trainer.command)
            plain = [word.replace("{dir}", f"{setups}/{name}-run") for word in words]
            Path(setups, f"{name}-run").mkdir()
            once = cost("-c", RUNNING, *plain, cwd=setups)
            flags = [f"--resume={trainer.resume}"]
            flags += ["--checkpoint", trainer.checkpoint] if trainer.checkpoint else []
            checks = {
                "a pass": (0, [*flags, "--", *words]),
                "a failure": (1, [*flags, "--", *words, *shlex.split(trainer.lossy)]),
                "--no-resume": (0, ["--no-resume", "--", *words]),
            }
            for kind, (status, arguments) in checks.items():
                if trainer.can_resume or kind != "a pass":
                    checked = cost(*CHECK, *arguments, statuses=(status,), cwd=setups)
                    ratios[kind].append(checked.cpu / once.cpu)
                    results = folder.load_results(Path(setups, "reports/latest"))
                    lost = ", ".join(finding.component for finding in results.findings)
                    ratio = f"{ratios[kind][-1]:.2f} times {once.cpu:.1f} CPU s"
                    print(f"{name}, {kind}: {ratio}. {lost}", flush=True)
    for kind, each in ratios.items():
        print(f"median for {kind}: {statistics.median(each):.2f}")


def crashes() -> None:
    command = sys.executable, str(EXAMPLES / "trainer_script.py"), "--save", "highest", "--out"
    ours = cost(*CHECK, "--crashes", "--", *command, "{dir}", statuses=(1,))
    (states,) = re.findall(r"(\d+) distinct states", ours.output)
    print(f"weightproof: {states} states, {ours.cpu:.0f} CPU s", flush=True)
    running = "from ckpt_chaos.cli import main; raise SystemExit(main())"
    flags = "--jobs", "1", *sys.argv[2:]
    theirs = cost("-c", running, "run", *flags, "--", *command, "{out}", statuses=(0, 1))
    print(f"{theirs.output[-3000:]}\nckpt-chaos: {theirs.cpu:.0f} CPU s")
    print(f"ratio of CPU time {ours.cpu / theirs.cpu:.2f}")


def train() -> None:
    import torch

    torch.manual_seed(0)
    layers, rows = (LAYERS, 6) if sys.argv[2] == "state" else (1, 2**28 // WIDTH)
    data = torch.rand(rows, WIDTH)
    model = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(layers)))
    optimizer, done = torch.optim.Adam(model.parameters(), lr=1e-5, fused=True), 0
    if Path("last.pt").exists():
        weights, slots, done = torch.load("last.pt")
        model.load_state_dict(weights)
        optimizer.load_state_dict(slots)
        del weights, slots
    for step in range(done, 3):
        model(data[2 * step : 2 * step + 2]).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        if step < 2:
            torch.save([model.state_dict(), optimizer.state_dict(), step + 1], "last.tmp")
            Path("last.tmp").replace("last.pt")


if __name__ == "__main__":
    {one.__name__: one for one in (speed, memory, corpus, crashes, train)}[sys.argv[1]]()
