"""A round of training, saving and loading on other ranks, against a plain pool of warm ranks.

    python harness/benchmarks/resharding.py [--rounds 8]

A round builds a model under FSDP2 on four ranks, trains, saves, builds it on three, loads and
trains. The plain pool remakes its default group for each size, and checks nothing. Ours reads all
state after each step. Each side is charged the CPU time of all its processes, once they are warm.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from multiprocessing.connection import Connection

import psutil

from weightproof.adapters import registry
from weightproof.adapters.platform import ONE_THREAD
from weightproof.program.operations import Load, Program, Save, Train
from weightproof.program.spec import Call, Layer, ModelSpec, OptimizerSpec, Part
from weightproof.targets.target import Target
from weightproof.workers.environment import Environment

SAVING, LOADING = 4, 3
PROGRAM = Program(
    model=ModelSpec(
        layers=[Layer(name="l0", options={"activation": "tanh"}), Layer(name="l1")],
        calls=[Call(layer="l0"), Call(layer="l1")],
        layout="fsdp",
        ranks=SAVING,
    ),
    optimizer=OptimizerSpec(algorithm=Part(kind="adam")),
    operations=[Train(), Save(), Load(ranks=LOADING), Train(seed=1)],
)


def plain_rank(rank: int, pipe: Connection) -> None:
    import torch
    import torch.distributed as dist
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
    from torch.distributed.fsdp import fully_shard

    while True:
        size, store, path = pipe.recv()
        if rank < size:
            meeting = dist.FileStore(store, size)
            dist.init_process_group("gloo", store=meeting, rank=rank, world_size=size)
            layers = torch.nn.Linear(4, 4), torch.nn.Tanh(), torch.nn.Linear(4, 4)
            model = fully_shard(torch.nn.Sequential(*layers))
            optimizer = torch.optim.Adam(model.parameters())
            if size == LOADING:
                weights, slots = get_state_dict(model, optimizer)
                dcp.load({"model": weights, "optimizer": slots}, checkpoint_id=path)
                set_state_dict(model, optimizer, model_state_dict=weights, optim_state_dict=slots)
            model(torch.rand(2, 4)).square().mean().backward()
            optimizer.step()
            if size == SAVING:
                weights, slots = get_state_dict(model, optimizer)
                dcp.save({"model": weights, "optimizer": slots}, checkpoint_id=path)
            dist.destroy_process_group()
        pipe.send(None)


def cpu_of(one_round: Callable[[], object], rounds: int) -> float:
    def spent() -> float:
        family = psutil.Process().children(recursive=True)
        return time.process_time() + sum(sum(member.cpu_times()[:4]) for member in family)

    one_round()
    before = spent()
    for _ in range(rounds):
        one_round()
    return (spent() - before) / rounds


def plain(rounds: int) -> float:
    import torch.distributed.checkpoint  # noqa: F401  The forks then share one import.

    pipes, forking = (
        [multiprocessing.Pipe() for _ in range(SAVING)],
        multiprocessing.get_context("fork"),
    )
    for rank, (_, theirs) in enumerate(pipes):
        forking.Process(target=plain_rank, args=[rank, theirs], daemon=True).start()

    def one_round() -> None:
        with tempfile.TemporaryDirectory() as folder:
            for size in (SAVING, LOADING):
                for ours, _ in pipes:
                    ours.send((size, f"{folder}/store-{size}", f"{folder}/checkpoint"))
                for ours, _ in pipes:
                    ours.recv()

    return cpu_of(one_round, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=8)
    rounds = parser.parse_args().rounds
    with closing(Target(registry.adapter("torch-distributed"), Environment())) as target:
        target.start()
        if failures := target.examine(PROGRAM).failures:
            raise SystemExit(failures[0].summary)
        ours = cpu_of(lambda: target.runner.run(PROGRAM), rounds)
        judged = cpu_of(lambda: target.examine(PROGRAM), rounds)
    os.environ.update(ONE_THREAD, GLOO_SOCKET_IFNAME="lo")
    theirs = plain(rounds)
    print(f"the plain pool: {theirs:.2f} CPU s a round")
    print(f"one round of ours: {ours:.2f} CPU s, {ours / theirs:.2f} times")
    print(f"with the oracles and the twin: {judged:.2f}, {judged / theirs:.2f} times")


if __name__ == "__main__":
    main()
