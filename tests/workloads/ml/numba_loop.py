"""Spends its time in one function that Numba has compiled."""

import harness
import numba


@numba.njit
def count_halvings(limit):
    total = 0
    for start in range(1, limit):
        while start > 1:
            start = start // 2 if start % 2 == 0 else 3 * start + 1
            total += 1
    return total


def step():
    count_halvings(50_000)


if __name__ == "__main__":
    harness.run(harness.make_parser(__doc__, iterations=50, uses_torch=False).parse_args(), step)
