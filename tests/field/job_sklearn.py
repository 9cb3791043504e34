"""Fits random forests with scikit-learn."""

import faults
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

rows, labels = make_classification(4000, 30, random_state=0)
for seed in range(faults.steps(12)):
    faults.plant()
    forest = RandomForestClassifier(20, random_state=seed, n_jobs=faults.threads())
    print(f"result {forest.fit(rows, labels).score(rows, labels):.4f}")
