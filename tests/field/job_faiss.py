"""Searches a graph of vectors with Faiss."""

import faiss
import faults
import numpy as np

faiss.omp_set_num_threads(faults.threads())
vectors = np.random.default_rng(0).random((20000, 64), "f")
index = faiss.IndexHNSWFlat(64, 16)
index.add(vectors)
for step in range(faults.steps(3000)):
    distances, _ = index.search(vectors[step * 6 :][:100] + 0.1, 5)
print(f"result {distances.mean():.3f}")
