"""A boxed product, a custom operator, an eager one, and NumPy outside of any.

shares.json gets each one's share of the timed loop, by the program's own clock.
"""

import collections
import json
import time

import harness
import numpy as np
import torch


@torch.library.custom_op("demo::sort_rows", mutates_args=())
def sort_rows(x: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(np.sort(x.numpy(), kind="stable"))


def main():
    args = harness.make_parser(__doc__, iterations=50).parse_args()
    torch.set_num_threads(args.threads)
    x = torch.randn(512, 512)
    parts = {
        "aten::mm": lambda: torch.ops.aten.mm.default(x, x),
        "demo::sort_rows": lambda: sort_rows(x[:128]),
        "aten::tanh": lambda: torch.tanh(x),
        "[no operator]": lambda: np.sort(x[:192].numpy(), kind="stable"),
    }
    times = collections.defaultdict(list)

    def step():
        for name, part in parts.items():
            start = time.perf_counter()
            part()
            times[name].append(time.perf_counter() - start)

    harness.run(args, step)
    totals = {name: sum(each[args.warmup :]) for name, each in times.items()}
    with open("shares.json", "w") as out:
        json.dump({name: total / sum(totals.values()) for name, total in totals.items()}, out)


if __name__ == "__main__":
    main()
