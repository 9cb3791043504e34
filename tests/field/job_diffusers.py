"""Takes noise out of an image with a U-Net from Diffusers."""

import faults
import torch
from diffusers import DDIMScheduler, UNet2DModel

torch.manual_seed(0)
torch.set_num_threads(faults.threads())
model = UNet2DModel(block_out_channels=(32, 64, 96, 128), layers_per_block=1)
scheduler = DDIMScheduler()
scheduler.set_timesteps(faults.steps(20))
image = torch.randn(2, 3, 64, 64)
with torch.no_grad():
    for step in scheduler.timesteps:
        faults.plant()
        image = scheduler.step(model(image, step).sample, step, image).prev_sample
print(f"result {image.std():.3f}")
