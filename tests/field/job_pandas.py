"""Joins, groups and sorts tables with pandas."""

import faults
import numpy as np
import pandas as pd

random = np.random.default_rng(0)
sales = pd.DataFrame({"shop": random.integers(5000, size=600000), "sum": random.random(600000)})
shops = pd.DataFrame({"shop": range(5000), "town": [f"town {i % 90}" for i in range(5000)]})
for _ in range(faults.steps(55)):
    faults.plant()
    joined = sales.merge(shops)
    ranked = joined.sort_values("sum")
    medians = ranked.groupby("town")["sum"].median()
print(f"result {medians.sum():.6f}")
