"""Trains a small convolutional network with Keras on TensorFlow. One iteration is one step."""

import collections
import contextlib
import glob
import json
import tempfile

import harness
import keras
import numpy as np
import tensorflow as tf


def read_profile(directory):
    """The calls and time of each node, as "name:Type", as TensorFlow's profiler has them."""
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    totals = collections.defaultdict(lambda: {"calls": 0, "total_ns": 0})
    with open(glob.glob(f"{directory}/**/*.xplane.pb", recursive=True)[0], "rb") as file:
        space = xplane_pb2.XSpace.FromString(file.read())
    for plane in space.planes:
        for event in (event for line in plane.lines for event in line.events):
            name = plane.event_metadata[event.metadata_id].name
            if name.count(":") == 1 and " " not in name:
                totals[name]["calls"] += 1
                totals[name]["total_ns"] += event.duration_ps // 1000
    return totals


def main():
    parser = harness.make_parser(__doc__, iterations=20, uses_torch=False)
    parser.add_argument("--tf-profiler", metavar="FILE", help="write its totals as JSON")
    args = parser.parse_args()
    tf.config.threading.set_intra_op_parallelism_threads(args.threads)
    tf.config.threading.set_inter_op_parallelism_threads(args.threads)
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((32, 32, 3)),
            layers.Conv2D(32, 3, activation="relu"),
            layers.BatchNormalization(),
            layers.MaxPooling2D(),
            layers.Conv2D(64, 3, activation="relu"),
            layers.Flatten(),
            layers.Dense(128, activation="tanh"),
            layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy", jit_compile=False)
    random = np.random.default_rng(0)
    images, labels = random.random((64, 32, 32, 3), np.float32), random.integers(10, size=64)

    with tempfile.TemporaryDirectory() as directory:
        options = tf.profiler.experimental.ProfilerOptions(host_tracer_level=3)
        profiler = tf.profiler.experimental.Profile(directory, options)
        harness.run(
            args,
            lambda: model.train_on_batch(images, labels),
            profiler if args.tf_profiler else contextlib.nullcontext(),
        )
        if args.tf_profiler:
            with open(args.tf_profiler, "w") as out:
                json.dump(read_profile(directory), out)


if __name__ == "__main__":
    main()
