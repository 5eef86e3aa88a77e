"""Loops that save in all the ways that real ones do. Each trains seven steps unless it says so."""

import os
import pickle
import signal
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np

import weightproof


def fresh(seed):
    return {
        "weights": np.random.default_rng(seed).normal(size=3),
        "momentum": np.zeros(3),
        "done": 0,
    }


def update(run, noise=0.0):
    gradient = run["weights"] - 1 + noise * np.random.default_rng().normal(size=3)
    run["momentum"] = 0.9 * run["momentum"] + gradient
    run["weights"] = run["weights"] - 0.1 * run["momentum"]
    run["done"] += 1
    return float(np.square(run["weights"] - 1).sum())


def in_place(run, folder):
    (folder / "last").write_bytes(pickle.dumps(run))


def renamed(run, folder):
    (folder / "draft").write_bytes(pickle.dumps(run))
    os.replace(folder / "draft", folder / "last")


def load_last(folder):
    return pickle.loads((folder / "last").read_bytes()) if (folder / "last").exists() else None


def train(watch, save=renamed, load=load_last, *, every=3, steps=7, noise=0.0, after=None):
    run = load(watch.folder) or fresh(watch.seed)
    while run["done"] < steps:
        watch.step(run)
        watch.output(batch=run["done"], loss=(loss := update(run, noise)))
        if after:
            after(run, watch.folder, loss)
        if run["done"] % every == 0:
            save(run, watch.folder)


def loop(*functions, checkpoint=None, **options):
    return weightproof.Loop(
        partial(
            train, save=(*functions, renamed)[0], load=(*functions[1:], load_last)[0], **options
        ),
        checkpoint=checkpoint,
    )


# These resume exactly.


def write_logs(run, folder, loss):
    with open(folder / "metrics.csv", "a") as file:
        print(run["done"], loss, sep=",", file=file)
    np.save(folder / "samples.npy", run["weights"])


def in_the_background(run, folder):
    threading.Timer(0.03, renamed, (dict(run), folder)).start()


def saving_first(watch):
    run = load_last(watch.folder) or fresh(watch.seed)
    while run["done"] < 7:
        watch.step(run)
        if run["done"] % 3 == 0 and run["done"]:
            renamed(run, watch.folder)
        watch.output(loss=update(run))


def with_more_calls_in_some_runs(run, folder):
    """Like a library whose threads need another number of writes each time."""
    (folder / "parts").mkdir(exist_ok=True)
    with open(folder / "parts" / "scratch", "wb", buffering=0) as file:
        for _ in range(np.random.default_rng().integers(1, 40) if run["done"] == 3 else 1):
            file.write(b"\0")
    renamed(run, folder)


sound = loop()
varying = loop(with_more_calls_in_some_runs)
logging = loop(after=write_logs)
background = loop(in_the_background, after=lambda *_: time.sleep(0.08))
at_the_top = weightproof.Loop(saving_first)
noisy = loop(noise=1e-4)
wrong_glob = loop(checkpoint="*.pt")


# These do not.


def numbered(run, folder):
    (folder / f"step-{run['done']}").write_bytes(pickle.dumps(run))


def last_as_text(folder):
    return pickle.loads(max(found).read_bytes()) if (found := list(folder.iterdir())) else None


def without_momentum(run, folder):
    renamed({**run, "momentum": np.zeros(3)}, folder)


def by_epochs(watch, next_epoch):
    run = load_last(watch.folder) or {**fresh(watch.seed), "epoch": None}
    for epoch in range(0 if run["epoch"] is None else run["epoch"] + next_epoch, 3):
        for batch in range(3):
            watch.step({"weights": run["weights"], "momentum": run["momentum"]})
            watch.output(batch=(epoch, batch), loss=update(run))
        renamed({**run, "epoch": epoch}, watch.folder)


def keeping_the_best(watch):
    run, best = load_last(watch.folder) or fresh(watch.seed), np.inf
    while run["done"] < 12:
        watch.step(run)
        if (loss := update(run)) < best:
            best = loss
            np.save(watch.folder / "best.npy", run["weights"])
        renamed(run, watch.folder)


def stopping_early(watch):
    run = load_last(watch.folder) or fresh(watch.seed)
    while run["done"] < 20:
        watch.step(run)
        update(run)
        renamed(run, watch.folder)
        if run["done"] >= 3:
            break


def forgetting_what_it_loaded(run, folder):
    """A checkpoint of a restarted run is wrong, which only a second restart shows."""
    renamed({**run, "momentum": run["momentum"] * (not run.get("loaded")), "loaded": True}, folder)


never_loading = loop(renamed, lambda folder: None)
sorted_as_text = loop(numbered, last_as_text, every=1, steps=12)
repeating = weightproof.Loop(partial(by_epochs, next_epoch=0))
skipping = weightproof.Loop(partial(by_epochs, next_epoch=2))
best_overwritten = weightproof.Loop(keeping_the_best)
not_stopped = weightproof.Loop(stopping_early)
second_restart = loop(forgetting_what_it_loaded, steps=8)
noisy_and_forgetful = loop(without_momentum, noise=1e-4)


# These resume exactly after a clean stop, but not after every kill.


def two_files(run, folder):
    for name, part in (("weights", run["weights"]), ("last", run)):
        (folder / "draft").write_bytes(pickle.dumps(part))
        os.replace(folder / "draft", folder / name)


def load_two_files(folder):
    return (run := load_last(folder)) and {
        **run,
        "weights": pickle.loads((folder / "weights").read_bytes()),
    }


def whatever_loads(folder):
    try:
        return load_last(folder)
    except Exception:
        return None


def highest(folder):
    found = sorted(folder.iterdir(), key=lambda path: int(path.name[5:]))
    return pickle.loads(found[-1].read_bytes()) if found else None


def keeping_two(run, folder):
    """The oldest goes before the newest is written, so the one between is whole all along."""
    for oldest in sorted(folder.iterdir())[:-1]:
        oldest.unlink()
    numbered(run, folder)


def by_way_of_a_folder(run, folder):
    (folder / "drafts").mkdir()
    in_place(run, folder / "drafts")
    os.replace(folder / "drafts" / "last", folder / "last")
    (folder / "drafts").rmdir()


def long_write(run, folder):
    """An empty checkpoint is passed over, and only half of one stops a restart."""
    (folder / f"step-{run['done']}").write_bytes(pickle.dumps({**run, "padding": bytes(1 << 16)}))


def highest_that_is_not_empty(folder):
    for path in folder.iterdir():
        if not path.stat().st_size:
            path.unlink()
    return highest(folder)


def publishing_despite_errors(run, folder):
    try:
        (folder / "draft").write_bytes(pickle.dumps(run))
    finally:
        os.replace(folder / "draft", folder / "last")


def with_a_handler(watch, on_sigterm):
    run = load_last(watch.folder) or fresh(watch.seed)

    def save_and_exit(*_):
        on_sigterm(run, watch.folder)
        raise SystemExit(0)

    signal.signal(signal.SIGTERM, save_and_exit)
    while run["done"] < 7:
        watch.step(run)
        update(run)
        if run["done"] % 3 == 0:
            renamed(run, watch.folder)


def in_a_child(run, folder):
    """Python's audit hooks would see nothing of this."""
    source = Path(os.environ["TMPDIR"], "source")
    source.write_bytes(pickle.dumps(run))
    os.spawnlp(os.P_WAIT, "cp", "cp", source, folder / "last")


overwriting = loop(in_place)
mixing = loop(two_files, load_two_files)
swallowing = loop(in_place, whatever_loads)
trusting = loop(numbered, highest)
rotating = loop(keeping_two, highest, steps=10)
colliding = loop(by_way_of_a_folder, steps=10)
tearing = loop(long_write, highest_that_is_not_empty)
careless = loop(publishing_despite_errors)
graceful = weightproof.Loop(partial(with_a_handler, on_sigterm=renamed))
hasty = weightproof.Loop(partial(with_a_handler, on_sigterm=without_momentum))
copying = loop(in_a_child)
forgetful = loop(without_momentum)
