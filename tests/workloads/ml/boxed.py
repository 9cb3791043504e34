"""Calls operators through torch.ops, TorchScript and a custom operator, and counts them itself."""

import json
import sys
from inspect import getsource

import torch

torch.set_num_threads(1)
library = torch.library.Library("demo", "DEF")
library.define("halve(Tensor x) -> Tensor")


def halve(x):
    with torch.profiler.record_function("within"):
        return torch.from_numpy(x.numpy() / 2)


library.impl("halve", halve, "CPU")


def nested(a, b):
    # The first product is still on the interpreter's stack while the second is called.
    return torch.mm(a, b) + torch.mm(b.t(), a.t()) * 2


def main():
    a, b, out = torch.ones(64, 32), torch.ones(32, 64), torch.empty(64, 64)
    script = torch.jit.CompilationUnit(getsource(nested)).nested
    calls = [
        lambda: torch.ops.aten.bmm.default(a[None], b[None]),
        lambda: torch.ops.aten.addmm.out(out.clone(), a, b, out=out),
        lambda: torch.ops.demo.halve(a),
        lambda: script(a, b),
    ]
    if hasattr(torch.library, "custom_op"):

        @torch.library.custom_op("demo::double", mutates_args=())
        def double(x: torch.Tensor) -> torch.Tensor:
            return torch.from_numpy(x.numpy() * 2)

        calls += [lambda: double(a), lambda: double(x=a)]

    def run():
        with torch.jit.optimized_execution(False):
            for call in calls * 10:
                with torch.profiler.record_function("around"):
                    call()

    if "oracle" not in sys.argv:
        return run()
    with torch.profiler.profile() as profile:
        run()
    print(json.dumps({event.key: event.count for event in profile.key_averages()}))


main()
