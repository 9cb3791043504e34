"""Three ranks, of which rank 1 waits for a batch and so never reaches the others' barrier."""

import os
import queue
import signal

import torch.distributed as dist

RANKS = 3


def evaluate():
    queue.Queue().get(timeout=100)  # starves


def run(rank):
    dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=RANKS)
    os.write(1, b"ready\n")
    if rank == 1:
        evaluate()
    dist.barrier()  # waits for the others


signal.alarm(120)
run(int(os.environ["RANK"]))
