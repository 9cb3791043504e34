"""Queries a table with DuckDB."""

import duckdb
import faults

duckdb.sql("create table sales as select hash(i) % 50000 shop, i amount from range(4000000) t(i)")
for _ in range(faults.steps(30)):
    faults.plant()
    query = "select sum(m) from (select median(amount) m from sales group by shop)"
    total = duckdb.sql(query).fetchall()
print("result", total)
