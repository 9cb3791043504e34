"""Trains a small transformer in plain JAX. One iteration is one step."""

import collections
import glob
import json
import tempfile

import harness
import jax
import jax.numpy as jnp

VOCABULARY, HEADS = 2048, 4


def make_weights(width, layers):
    keys = iter(jax.random.split(jax.random.key(0), 4 * layers + 1))

    def matrix(rows, columns):
        return jax.random.normal(next(keys), (rows, columns)) * 0.02

    sizes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    return matrix(VOCABULARY, width), [[matrix(*size) for size in sizes] for _ in range(layers)]


def normalise(x):
    return (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)


def loss(weights, ids):
    table, layers = weights
    x = table[ids]
    for attend, mix, up, down in layers:
        heads = (normalise(x) @ attend).reshape(*ids.shape, 3 * HEADS, -1)
        attended = jax.nn.dot_product_attention(*jnp.split(heads, 3, axis=2), is_causal=True)
        x = x + attended.reshape(x.shape) @ mix
        x = x + jax.nn.gelu(normalise(x) @ up) @ down
    scores = jax.nn.log_softmax(normalise(x) @ table.T)
    return -jnp.take_along_axis(scores[:, :-1], ids[:, 1:, None], -1).mean()


@jax.jit
def train(weights, ids):
    return jax.tree.map(lambda w, g: w - 0.01 * g, weights, jax.grad(loss)(weights, ids))


def read_profile(directory):
    """The calls and time of each operation, by module, as JAX's profiler has them."""
    totals = collections.defaultdict(lambda: {"calls": 0, "total_ns": 0})
    profile = jax.profiler.ProfileData.from_file(
        glob.glob(f"{directory}/**/*.pb", recursive=True)[0]
    )
    for event in (e for plane in profile.planes for line in plane.lines for e in line.events):
        facts = dict(event.stats)
        if "hlo_op" in facts:
            total = totals[f"{facts['hlo_module']}/{facts['hlo_op']}"]
            total["calls"] += 1
            total["total_ns"] += event.duration_ns
    return totals


def main():
    parser = harness.make_parser(__doc__, iterations=20, uses_torch=False)
    parser.add_argument("--width", type=int, default=256)
    parser.add_argument("--jax-profiler", metavar="FILE", help="write its totals as JSON")
    args = parser.parse_args()
    weights = make_weights(args.width, layers=2)
    ids = jax.random.randint(jax.random.key(1), (4, 128), 0, VOCABULARY)

    def step():
        nonlocal weights
        weights = jax.block_until_ready(train(weights, ids))

    if not args.jax_profiler:
        return harness.run(args, step)
    with tempfile.TemporaryDirectory() as directory:
        harness.run(args, step, jax.profiler.trace(directory))
        with open(args.jax_profiler, "w") as out:
            json.dump(read_profile(directory), out)


if __name__ == "__main__":
    main()
