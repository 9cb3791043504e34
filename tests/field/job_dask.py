"""Reduces arrays with Dask's pool of threads."""

import dask.array as da
import faults

for seed in range(faults.steps(25)):
    faults.plant()
    table = da.random.default_rng(seed).normal(size=(4000, 4000), chunks=1000)
    spread = (da.sin(table) + table.T).std().compute()
print(f"result {spread:.5f}")
