"""Trains on several ranks with DistributedDataParallel."""

import faults
import torch
from torch import distributed, nn

distributed.init_process_group("gloo")
torch.manual_seed(0)
layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(128, 4, 512, batch_first=True), 2)
model = nn.parallel.DistributedDataParallel(layers)
optimizer = torch.optim.AdamW(model.parameters())
batch = torch.randn(32, 64, 128)
for _ in range(faults.steps(40)):
    faults.plant()
    optimizer.zero_grad()
    loss = (model(batch) - batch).square().mean()
    loss.backward()
    optimizer.step()
if distributed.get_rank() == 0:
    print(f"result {loss.item():.4f}")
distributed.destroy_process_group()
