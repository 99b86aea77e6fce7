"""How fast this processor runs an encoder's matrix products, with no model loaded."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from dermprobe.features.encoders.inference.batches import in_batches
from dermprobe.features.encoders.inference.openvino_engine import IMAGES_PER_REQUEST, OpenVinoEngine, openvino

TOKENS, WIDTH = 100, 1024
SECONDS = 0.3


def operations_per_second(exact: bool) -> Iterator[float]:
    op, values = openvino().opset13, np.ones((IMAGES_PER_REQUEST, 1, TOKENS, WIDTH), np.float32)
    product = tokens = op.parameter(values.shape, np.float32)
    for seed in range(layers := 6):
        weights = np.random.default_rng(seed).random((WIDTH, WIDTH), np.float32) / WIDTH
        product = op.relu(op.matmul(product, weights, False, True))
    engine = OpenVinoEngine(openvino().Model([product], [tokens]), half=not exact)

    def work(images: Sequence[int]) -> int:
        engine(values, lambda *_: {})
        return len(images)

    batches = in_batches(work, range(10**9), "cpu")
    next(batches)  # The first request also prepares the weights.
    started, done = time.perf_counter(), 0
    while time.perf_counter() - started < SECONDS:
        done += next(batches)
    yield 2 * done * layers * TOKENS * WIDTH**2 / (time.perf_counter() - started)
