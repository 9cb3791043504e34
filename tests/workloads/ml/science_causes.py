"""Jobs on JAX, pandas and FastAPI with one planted cause of slowness each, or with none.

    science_causes.py MODE [fixed]

Each prints how long its work took, as elapsed=, and the cause's part, as planted=, in nanoseconds.
"""

import os
import socket
import sys
import time

IS_FIXED = sys.argv[-1] == "fixed"

HISTORY = []


def descend(sizes):
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax
    import numpy

    gradient = jax.jit(jax.grad(lambda weights, rows: jax.numpy.tanh(rows @ weights).var()))
    weights = numpy.ones((512, 512), numpy.float32)

    def step(size):
        gradient(weights, numpy.ones((size, 512), numpy.float32)).block_until_ready()

    step(512)
    start_ns = time.perf_counter_ns()
    for size in sizes:
        step(size)
    print(f"elapsed={time.perf_counter_ns() - start_ns}")


def jax_steady():
    descend([512] * 400)


def jax_shapes():
    descend([500] * 20 if IS_FIXED else range(490, 510))


def add_ratio(table):
    if IS_FIXED:
        table["ratio"] = table.a / table.b
    else:
        table["ratio"] = table.apply(lambda row: row.a / row.b, axis=1)


def rows():
    import numpy
    import pandas
    import sklearn.cluster

    start_ns = time.perf_counter_ns()
    table = pandas.DataFrame(numpy.random.default_rng(1).random((200_000, 2)) + 1, columns=[*"ab"])
    add_ratio(table)
    planted_ns = time.perf_counter_ns() - start_ns
    sklearn.cluster.KMeans(8, n_init=1, random_state=1).fit(table)
    print(f"elapsed={time.perf_counter_ns() - start_ns} planted={planted_ns}")


def look_up_user():
    time.sleep(0.02)


def serve():
    """On uvloop. /blocking sleeps in the loop, and /threaded in FastAPI's pool of threads."""
    import fastapi
    import uvicorn

    app = fastapi.FastAPI()

    @app.get("/blocking")
    async def blocking():
        look_up_user()

    @app.get("/threaded")
    def threaded():
        look_up_user()

    @app.get("/leaky")
    async def leaky():
        HISTORY.append([len(HISTORY) + i / 7 for i in range(800)])
        time.sleep(0.01)

    listener = socket.create_server(("127.0.0.1", 0))
    print("port", listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, loop="uvloop", log_level="error")).run([listener])


if __name__ == "__main__":
    globals()[sys.argv[1]]()
