"""Classifies images with one of timm's models."""

import faults
import timm
import torch

torch.manual_seed(0)
torch.set_num_threads(faults.threads())
model = timm.create_model("efficientnet_b0").eval()
images = torch.randn(1, 3, 224, 224)
with torch.inference_mode():
    for _ in range(faults.steps(200)):
        faults.plant()
        best = model(images).argmax()
print("result", best.item())
