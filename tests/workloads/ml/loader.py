"""A small model fed by a DataLoader whose samples are slow to fetch."""

import time

import harness
import torch


class Remote(torch.utils.data.Dataset):
    def __len__(self):
        return 1_000_000

    def __getitem__(self, index):
        time.sleep(0.04)
        return torch.ones(256, 512)


def main():
    parser = harness.make_parser(__doc__, iterations=40)
    parser.add_argument("--workers", type=int, default=1)
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    batches = iter(torch.utils.data.DataLoader(Remote(), batch_size=None, num_workers=args.workers))
    model = torch.nn.Sequential(torch.nn.Linear(512, 2048), torch.nn.Linear(2048, 512))
    with torch.no_grad():
        harness.run(args, lambda: model(next(batches)))


if __name__ == "__main__":
    main()
