"""A training step on the GPU, run eagerly, compiled, or replayed from a CUDA graph.

It prints a digest of its weights, the most memory that its tensors took, and the loop's time.
"""

import hashlib
import json
import os
import sys
import time

import harness

os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")

import torch  # noqa: E402

parser = harness.make_parser(__doc__, 300, uses_torch=False)
parser.add_argument("--mode", choices=["eager", "compiled", "graph"], default="eager")
parser.add_argument("--kernels", metavar="FILE", help="write torch.profiler's kernels as JSON")
parser.add_argument("--device", default="cuda")
args = parser.parse_args()
on_gpu = args.device == "cuda"
width = 2048 if on_gpu else 32

torch.manual_seed(0)
layers = [layer for _ in range(4) for layer in (torch.nn.Linear(width, width), torch.nn.GELU())]
model = torch.nn.Sequential(*layers).to(args.device)
batch = torch.randn(width // 2, width, device=args.device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
forward = torch.compile(model) if args.mode == "compiled" else model


def train():
    optimizer.zero_grad(set_to_none=False)
    forward(batch).square().mean().backward()
    optimizer.step()


def settle():
    if on_gpu:
        torch.cuda.synchronize()


def pause(word):
    """Give a recorder the time to start CUPTI."""
    if args.pause:
        print(word, os.getpid(), flush=True)
        sys.stdin.readline()
        time.sleep(3 if word == "ready" else 0)


def capture():
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(args.warmup):
            train()
    settle()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        train()
    return graph.replay


def loop():
    start = time.perf_counter()
    for _ in range(args.iterations):
        step()
    settle()
    return time.perf_counter() - start


def profile_loop():
    activity = torch.profiler.ProfilerActivity
    with torch.profiler.profile(activities=[activity.CPU, activity.CUDA]) as profiler:
        seconds = loop()
    profiler.export_chrome_trace("trace.tmp")
    kernels = {}
    with open("trace.tmp") as trace:
        for event in json.load(trace)["traceEvents"]:
            if event.get("cat") == "kernel":
                row = kernels.setdefault(event["name"], {"runs": 0, "device_ns": 0})
                row["runs"] += 1
                row["device_ns"] += event["dur"] * 1000
    with open(args.kernels, "w") as out:
        json.dump(kernels, out)
    return seconds


step = capture() if args.mode == "graph" else train
for _ in range(args.warmup):
    step()
settle()
pause("ready")
seconds = profile_loop() if args.kernels else loop()
pause("done")
weights = b"".join(repr(p.detach().double().sum().item()).encode() for p in model.parameters())
print(f"digest={int(hashlib.sha256(weights).hexdigest()[:12], 16)}")
print(f"peak={torch.cuda.max_memory_allocated() if on_gpu else 0}")
print(f"seconds={seconds:.6f}", flush=True)
