"""Decodes images with OpenCV, and finds their features."""

import cv2
import faults
import numpy as np

noise = np.random.default_rng(0).integers(256, size=(90, 120, 3), dtype=np.uint8)
_, encoded = cv2.imencode(".jpg", cv2.resize(noise, (960, 720), interpolation=cv2.INTER_CUBIC))
for _ in range(faults.steps(50)):
    faults.plant()
    image = cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)
    features = cv2.SIFT_create().detect(cv2.GaussianBlur(image, (5, 5), 0))
print("result", len(features))
