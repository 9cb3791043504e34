"""A few small layers, which are quick even under emulation."""

import harness
import torch


def main():
    args = harness.make_parser(__doc__, iterations=5).parse_args()
    torch.set_num_threads(args.threads)
    model = torch.nn.Sequential(
        torch.nn.Linear(16, 32), torch.nn.ReLU(), torch.nn.LayerNorm(32), torch.nn.Linear(32, 4)
    )
    batch, gradient = torch.ones(8, 16), torch.ones(8, 4)
    harness.run(args, lambda: model(batch).softmax(-1).backward(gradient))


if __name__ == "__main__":
    main()
