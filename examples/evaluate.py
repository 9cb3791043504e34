"""Averages a model's loss over many batches. The guide finds why its memory grows."""

import sys

import torch

BATCHES = 600


def main() -> None:
    is_fixed = "--fixed" in sys.argv
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = torch.nn.Sequential(
        torch.nn.Linear(1024, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 10)
    )
    total = torch.zeros(())
    for _ in range(BATCHES):
        inputs, labels = torch.randn(128, 1024), torch.randint(10, (128,))
        loss = torch.nn.functional.cross_entropy(model(inputs), labels)
        total += loss.detach() if is_fixed else loss
    print(f"mean loss {total.item() / BATCHES:.3f}")


if __name__ == "__main__":
    main()
