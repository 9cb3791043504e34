"""Python's `&` and `&=` on tensors, whose operators' names both end in an underscore."""

import harness
import torch


def main():
    args = harness.make_parser(__doc__, iterations=5).parse_args()
    rows, columns = torch.ones(3, 1, dtype=bool), torch.ones(1, 5, dtype=bool)
    harness.run(args, lambda: (rows & columns).__iand__(rows))


if __name__ == "__main__":
    main()
