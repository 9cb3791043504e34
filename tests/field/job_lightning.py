"""Trains a convolutional network with Lightning."""

import faults
import lightning
import torch
from torch import nn


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 32, 3),
            nn.ReLU(),
            nn.Conv2d(32, 64, 3, stride=2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(64 * 14 * 14, 10),
        )

    def training_step(self, batch, index):
        faults.plant()
        return nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


torch.manual_seed(0)
torch.set_num_threads(faults.threads())
data = torch.utils.data.TensorDataset(torch.randn(2048, 3, 32, 32), torch.randint(10, (2048,)))
model = Classifier()
lightning.Trainer(
    max_steps=faults.steps(300), logger=False, enable_checkpointing=False, accelerator="cpu"
).fit(model, torch.utils.data.DataLoader(data, batch_size=32))
print(f"result {model.layers[-1].weight.sum().item():.3f}")
