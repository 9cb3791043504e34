"""Trains a MobileNet from TorchVision on images that a loader's worker crops."""

import faults
import torch
from torchvision import datasets, models, transforms


def transform(image):
    faults.plant()
    return CROP(image)


torch.manual_seed(0)
torch.set_num_threads(faults.threads())
CROP = transforms.Compose([transforms.RandomResizedCrop(64), transforms.ToTensor()])
images = datasets.FakeData(8 * faults.steps(60), (3, 500, 500), transform=transform)
model = models.mobilenet_v3_small(num_classes=10)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for inputs, labels in torch.utils.data.DataLoader(images, 8, num_workers=1):
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(inputs), labels)
    loss.backward()
    optimizer.step()
print(f"result {loss.item():.3f}")
