"""Arrays and tensors of known sizes, with views of them. Waits for a line."""

import sys

import numpy as np
import torch

MIB = 2**20

features = np.ones((64, MIB // 4), np.float32)
rows = [features[i] for i in range(64)]
tail = np.ones(MIB)[-1:]
borrowed = torch.from_numpy(features)
texts = np.array([b"%111d" % i for i in range(100_000)], dtype=object)
weights = torch.ones(8 * MIB)
slices = list(weights.chunk(16))
outputs = [torch.ones(MIB // 4) for _ in range(24)]
unreal = torch.empty(100 * MIB, device="meta")
print("ready", flush=True)
sys.stdin.readline()
