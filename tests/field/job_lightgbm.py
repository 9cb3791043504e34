"""Boosts trees with LightGBM."""

import faults
import lightgbm
import numpy as np

rows = np.random.default_rng(0).random((50000, 40), "f")
data = lightgbm.Dataset(rows, np.sin(9 * rows[:, :8]).sum(1))
settings = {"num_threads": faults.threads(), "verbose": -1, "force_col_wise": True}
model = lightgbm.train(settings, data, faults.steps(700))
print(f"result {model.predict(rows[:1000]).mean():.4f}")
