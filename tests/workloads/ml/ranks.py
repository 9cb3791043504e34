"""Data-parallel training over gloo on loopback, in which one rank may have more to do.

Each rank prints what it has counted and timed itself, as NAME_RANK=figure.
"""

import argparse
import os
import sys
import time

import torch
import torch.distributed as dist
import torch.multiprocessing


def preprocess(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def say(rank, **figures):
    words = " ".join(f"{name}_{rank}={figure}" for name, figure in figures.items())
    os.write(1, f"{words}\n".encode())


def train(rank, args):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 32))
    inputs = torch.ones(8, 64)
    preprocess_ns = backward_ns = 0
    for _ in range(3):
        model(inputs).sum().backward()
    if args.announce and rank == 0:
        print("ready", flush=True)
    start_ns = time.monotonic_ns()
    for _ in range(args.steps):
        began_ns = time.monotonic_ns()
        if rank == args.late or args.late < 0:
            preprocess(args.work_ms / 1000)
        preprocess_ns += time.monotonic_ns() - began_ns
        loss = model(inputs).sum()
        began_ns = time.monotonic_ns()
        loss.backward()
        backward_ns += time.monotonic_ns() - began_ns
    say(
        rank,
        pid=os.getpid(),
        allreduces=args.steps + 3,
        bytes=(args.steps + 3) * sum(4 * weights.numel() for weights in model.parameters()),
        loop_ns=time.monotonic_ns() - start_ns,
        preprocess_ns=preprocess_ns,
        backward_ns=backward_ns,
    )


def call_each(rank, args):
    """With three ranks. Each kind has an input of a size of its own."""
    pair = dist.new_group([1, 2])
    for _ in range(args.steps):
        dist.all_reduce(torch.ones(100, dtype=torch.float64), async_op=True).wait()
        dist.broadcast(torch.ones(11), 0)
        dist.reduce(torch.ones(12), 1)
        dist.all_gather([torch.ones(13) for _ in range(3)], torch.ones(13))
        dist.gather(torch.ones(14), [torch.ones(14) for _ in range(3)] if rank == 0 else None)
        dist.scatter(torch.ones(15), [torch.ones(15) for _ in range(3)] if rank == 0 else None)
        dist.all_to_all_single(torch.ones(48), torch.ones(48))
        dist.all_reduce_coalesced([torch.ones(17), torch.ones(100)])
        if rank == 0:
            dist.send(torch.ones(18, dtype=torch.int8), 1)
        elif rank == 1:
            dist.recv(torch.ones(18, dtype=torch.int8), 0)
        if rank > 0:
            dist.all_reduce(torch.ones(1), group=pair)
        dist.barrier()
    dist.monitored_barrier()


def flood(rank, args):
    tensor = torch.ones(1)
    start_ns = time.monotonic_ns()
    for _ in range(args.steps):
        dist.all_reduce(tensor)
    say(rank, loop_ns=time.monotonic_ns() - start_ns)


LOOPS = {"train": train, "each": call_each, "flood": flood}


def run_rank(rank, args):
    torch.set_num_threads(1)
    time.sleep(args.rest)
    dist.init_process_group(
        "gloo", f"file://{os.path.abspath(args.store)}", rank=rank, world_size=args.ranks
    )
    LOOPS[args.loop](rank, args)
    dist.barrier()
    sys.stdout.flush()
    os._exit(0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--only", type=int, help="be this rank, and start no other")
    parser.add_argument("--start", choices=["fork", "spawn"], default="fork")
    parser.add_argument("--late", type=int, default=1, help="-1 gives every rank the work")
    parser.add_argument("--work-ms", type=float, default=40)
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--rest", type=float, default=0, help="seconds before a rank joins")
    parser.add_argument("--store", default="store", help="a file that does not exist yet")
    parser.add_argument("--announce", action="store_true", help="print 'ready' before the loop")
    parser.add_argument("--loop", choices=LOOPS, default="train")
    args = parser.parse_args()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    if args.only is not None:
        run_rank(args.only, args)
    torch.multiprocessing.start_processes(run_rank, (args,), args.ranks, start_method=args.start)


if __name__ == "__main__":
    main()
