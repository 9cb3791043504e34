"""Draws charts with Matplotlib."""

import io

import faults
import numpy as np
from matplotlib.figure import Figure

for seed in range(faults.steps(80)):
    faults.plant()
    figure, picture = Figure(), io.BytesIO()
    figure.subplots().scatter(*np.random.default_rng(seed).normal(size=(2, 5000)))
    figure.savefig(picture, format="png")
print("result", picture.tell())
