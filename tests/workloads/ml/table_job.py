"""A job with no steps, though its solver calls BLAS over and over. It prints its CPU time."""

import sys
import time

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression


def total_by_row(table):
    return table.apply(lambda row: row["a"] + row["b"], axis=1)


def main():
    start = time.thread_time()
    table = pd.DataFrame(
        np.random.default_rng(1).random((300_000, 16)), columns=[*"abcdefghijklmnop"]
    )
    total = total_by_row(table) if "by-row" in sys.argv else table["a"] + table["b"]
    LogisticRegression().fit(table.to_numpy(), total > 1)
    print(time.thread_time() - start)


main()
