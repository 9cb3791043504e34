"""PyTorch jobs with one planted cause of slowness each, or with none.

    torch_causes.py MODE [OPTION...]

Each prints how long its loop took as elapsed=, and the parts that it timed, in nanoseconds.
The option "fixed" follows the advice, and "spawn" or "forkserver" says how to start workers.
"""

import collections
import contextlib
import gc
import sys
import time

import torch

IS_FIXED = "fixed" in sys.argv
spent_ns = collections.Counter()


@contextlib.contextmanager
def timed(name):
    start_ns = time.perf_counter_ns()
    yield
    spent_ns[name] += time.perf_counter_ns() - start_ns


def decode(thousands):
    return sum(i * i for i in range(thousands * 1000))


def download(seconds):
    time.sleep(seconds)


class Samples(torch.utils.data.Dataset):
    def __init__(self, prepare, amount):
        self.prepare, self.amount = prepare, amount

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        self.prepare(self.amount)
        return torch.ones(256, 512)


def train(prepare, amount, workers, after_step=int):
    model = torch.nn.Sequential(
        torch.nn.Linear(512, 2048), torch.nn.ReLU(), torch.nn.Linear(2048, 512)
    )
    optimizer = torch.optim.Adam(model.parameters())
    method = next((word for word in sys.argv if word in ("spawn", "forkserver")), None)
    loader = torch.utils.data.DataLoader(
        Samples(prepare, amount), None, num_workers=workers, multiprocessing_context=method
    )
    batches = iter(loader)
    next(batches)
    with timed("elapsed"):
        for _ in range(60):
            with timed("data"):
                batch = next(batches)
            with timed("forward"):
                loss = torch.nn.functional.mse_loss(model(batch), batch)
            with timed("backward"):
                loss.backward()
            with timed("optimizer"):
                optimizer.step()
                optimizer.zero_grad()
            after_step()


def decoding_loader():
    train(decode, 10 if IS_FIXED else 2500, 1)


def remote_loader():
    train(download, 0.15, 6 if IS_FIXED else 1)


def quick_loader():
    train(download, 0.005, 1)


def save_checkpoint():
    with timed("planted"):
        time.sleep(0.05)


def slow_consumer():
    train(download, 0.04, 1, save_checkpoint)


def tiny_operators():
    rows = torch.rand(256, 16)
    with timed("elapsed"):
        for _ in range(600):
            if IS_FIXED:
                (rows * 2 + 1).tanh()
            else:
                torch.stack([(row * 2 + 1).tanh() for row in rows])


def cached():
    values = torch.rand(50_000)
    with timed("elapsed"):
        for _ in range(40_000):
            torch.sqrt(values)


def imports_only():
    import torch._dynamo

    values = torch.rand(400, 400)
    gc.disable()
    with timed("elapsed"):
        for _ in range(500):
            torch.mm(values, values)


def small_angles(angles):
    return torch.sin(angles)


def huge_angles(angles):
    """These take the library's slow way of reducing its argument."""
    return torch.sin(angles)


def uneven():
    angles = torch.rand(200_000)
    huge = angles * 1e30
    with timed("elapsed"):
        for _ in range(600):
            with timed("quick"):
                small_angles(angles)
            with timed("slow"):
                huge_angles(huge)


def activate(values):
    return (values.sin() * values.erf()).sum()


def compiled():
    function, values = torch.compile(activate), torch.rand(1 << 20)
    with timed("compiling"):
        function(values)
    with timed("elapsed"):
        for _ in range(500):
            function(values)


def call_compiled(function, size):
    return function(torch.rand(size))


def recompiled():
    function = torch.compile(activate, dynamic=False, backend="aot_eager")
    call_compiled(function, 100)
    torch._dynamo.config.recompile_limit = 100
    with timed("elapsed"):
        for size in range(60, 100):
            call_compiled(function, 100 if IS_FIXED else size)


if __name__ == "__main__":
    torch.set_num_threads(1)
    globals()[sys.argv[1]]()
    print(*(f"{name}={total_ns}" for name, total_ns in spent_ns.items()))
