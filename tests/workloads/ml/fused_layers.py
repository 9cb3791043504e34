"""Layers that run as one fused operator, each in a scope of its name.

flops.json gets torch.utils.flop_counter's figures, from a run in which they are not fused.
"""

import json

import harness
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode


def make_cases():
    lstm, gru = nn.LSTM(128, 256, 2, batch_first=True), nn.GRU(128, 256, batch_first=True)
    both_ways = nn.LSTM(128, 64, bidirectional=True)
    encoder = nn.TransformerEncoderLayer(256, 4, 512, batch_first=True).eval()
    attention = nn.MultiheadAttention(256, 4, batch_first=True).eval()
    steps, tokens = torch.randn(8, 50, 128), torch.randn(2, 256, 256)
    heads, values = torch.randn(1, 8, 200, 64), torch.randn(1, 8, 200, 32)

    @torch.enable_grad()
    def train():
        state = torch.zeros(2, 50, 64, requires_grad=True)
        both_ways(steps.clone().requires_grad_(), (state, state))[0].sum().backward()

    return {
        "lstm": lambda: lstm(steps),
        "lstm, trained": train,
        "gru": lambda: gru(steps),
        "encoder": lambda: encoder(tokens),
        "attention": lambda: attention(tokens, tokens, tokens, need_weights=False),
        "narrow values": lambda: nn.functional.scaled_dot_product_attention(heads, heads, values),
    }


def count_unfused(case):
    torch.backends.mha.set_fastpath_enabled(False)
    torch.backends.mkldnn.enabled = False
    with FlopCounterMode(display=False) as counter:
        case()
    torch.backends.mha.set_fastpath_enabled(True)
    torch.backends.mkldnn.enabled = True
    return counter.get_total_flops()


@torch.no_grad()
def main():
    args = harness.make_parser(__doc__, iterations=1).parse_args()
    torch.set_num_threads(args.threads)
    cases = make_cases()
    with open("flops.json", "w") as out:
        json.dump({name: count_unfused(case) for name, case in cases.items()}, out)

    def step():
        for name, case in cases.items():
            with torch.profiler.record_function(name):
                case()

    harness.run(args, step)


if __name__ == "__main__":
    main()
