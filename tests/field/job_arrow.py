"""Writes, reads and groups Parquet files with Arrow."""

import faults
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

keys = np.random.default_rng(0).integers(50000, size=1_000_000)
table = pa.table({"key": keys, "name": keys.astype(str), "value": np.sqrt(keys)})
for _ in range(faults.steps(24)):
    faults.plant()
    pq.write_table(table, "table.parquet", compression="zstd")
    groups = pq.read_table("table.parquet").group_by("name").aggregate([("value", "max")])
print("result", len(groups))
