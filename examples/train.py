"""Trains a small classifier on noisy copies of its inputs. The guide finds why it is slow."""

import sys

import torch

STEPS = 1000
BATCH = 256


def augment_each(batch: torch.Tensor) -> torch.Tensor:
    return torch.stack([row * (1 + torch.rand(1)) + torch.rand(1) for row in batch])


def augment_all(batch: torch.Tensor) -> torch.Tensor:
    return batch * (1 + torch.rand(len(batch), 1)) + torch.rand(len(batch), 1)


def main() -> None:
    augment = augment_all if "--fixed" in sys.argv else augment_each
    torch.manual_seed(0)
    torch.set_num_threads(1)
    inputs = torch.randn(BATCH, 128)
    labels = torch.randint(10, (BATCH,))
    model = torch.nn.Sequential(
        torch.nn.Linear(128, 256), torch.nn.ReLU(), torch.nn.Linear(256, 10)
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(STEPS):
        loss = torch.nn.functional.cross_entropy(model(augment(inputs)), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
