"""Operators with formulas, forward and backward. flops.json gets torch.utils.flop_counter's.

What that counter gets wrong is in arithmetic.py.
"""

import json

import harness
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode


def rand(*sizes):
    return torch.randn(*sizes, requires_grad=True)


def step():
    query, key, value = rand(2, 4, 24, 16), rand(2, 4, 40, 16), rand(2, 4, 40, 16)
    image = rand(2, 6, 17, 19)
    results = [
        functional.conv2d(image, rand(8, 6, 3, 2), rand(8), (2, 1), (1, 0), (1, 2)),
        functional.conv_transpose2d(image, rand(6, 5, 3, 3), stride=2, padding=1),
        functional.conv1d(rand(3, 4, 50), rand(7, 4, 5)),
        functional.scaled_dot_product_attention(query, key, value),
        torch.baddbmm(rand(5, 7, 9), rand(5, 7, 8), rand(5, 8, 9)),
        functional.linear(rand(2, 3, 11), rand(13, 11), rand(13)),
        torch.sort(rand(1, 1, 2, 1, 3, 1, 9).to(torch.bfloat16)).values,
    ]
    with torch.profiler.record_function("a <label>"):
        sum(result.sum() for result in results).backward()


def main():
    args = harness.make_parser(__doc__, iterations=1).parse_args()
    with FlopCounterMode(display=False) as counter:
        step()
    counts = counter.get_flop_counts()["Global"]
    with open("flops.json", "w") as out:
        json.dump({str(op).replace(".", "::"): n for op, n in counts.items()}, out)
    harness.run(args, step)


if __name__ == "__main__":
    main()
