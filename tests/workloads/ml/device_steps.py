"""Each step copies 1 MiB to the GPU, multiplies it by a matrix there, and copies the product back.

Without a GPU it does the same on the CPU.
"""

import harness
import torch

args = harness.make_parser(__doc__, 20).parse_args()
torch.set_num_threads(args.threads)
device = "cuda" if torch.cuda.is_available() else "cpu"
batch = torch.ones(512, 512)
weights = torch.ones(512, 512, device=device)


def step():
    torch.mm(batch.to(device), weights).cpu()


harness.run(args, step)
