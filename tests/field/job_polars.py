"""Groups and sorts a table with Polars."""

import faults
import numpy as np
import polars as pl

random = np.random.default_rng(0)
sales = pl.DataFrame({"shop": random.integers(50000, size=2000000), "sum": random.random(2000000)})
for _ in range(faults.steps(80)):
    faults.plant()
    medians = sales.lazy().sort("sum").group_by("shop").agg(pl.median("sum")).collect()
print(f"result {medians['sum'].sum():.4f}")
