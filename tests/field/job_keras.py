"""Trains a convolutional network with Keras on TensorFlow."""

import faults
import keras
import numpy as np

keras.utils.set_random_seed(0)
images = np.random.default_rng(0).random((64, 48, 48, 3), "f")
model = keras.Sequential(
    [
        keras.layers.Conv2D(32, 3, activation="relu"),
        keras.layers.Conv2D(64, 3, activation="relu"),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(1),
    ]
)
model.compile("adam", "mse")
for _ in range(faults.steps(30)):
    faults.plant()
    loss = model.train_on_batch(images, images.mean((1, 2, 3)))
print(f"result {loss:.5f}")
