"""A small model fed by a DataLoader whose samples take four steps to fetch, on any machine."""

import time
import timeit

import harness
import torch


class Remote(torch.utils.data.Dataset):
    def __init__(self, seconds):
        self.seconds = seconds

    def __len__(self):
        return 1_000_000

    def __getitem__(self, index):
        time.sleep(self.seconds)
        return torch.ones(256, 512)


def main():
    parser = harness.make_parser(__doc__, iterations=40)
    parser.add_argument("--workers", type=int, default=1)
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    model = torch.nn.Sequential(torch.nn.Linear(512, 2048), torch.nn.Linear(2048, 512))
    with torch.no_grad():
        step_s = min(timeit.repeat(lambda: model(Remote(0)[0]), number=1, repeat=5))
        samples = Remote(4 * step_s)
        batches = iter(torch.utils.data.DataLoader(samples, None, num_workers=args.workers))
        harness.run(args, lambda: model(next(batches)))


if __name__ == "__main__":
    main()
