"""Solves sparse systems with SciPy."""

import faults
import numpy as np
import scipy.sparse.linalg

line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (200, 200))
grid = scipy.sparse.kronsum(line, line, "csc")
for step in range(faults.steps(40)):
    faults.plant()
    field = scipy.sparse.linalg.spsolve(grid, np.full(grid.shape[0], step))
print(f"result {field.mean():.2f}")
