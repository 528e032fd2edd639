"""Trains a small convolutional network on scikit-learn's 8x8 digits, and tests it on a quarter that it has not seen.

python examples/digits.py --device opencl
"""

import argparse
import math
import statistics
import sys
import time

import numpy as np
from sklearn.datasets import load_digits

import tensmith as ts

# Each layer's weights and bias, by name.
Network = dict[str, tuple[ts.Array, ts.Array]]

BATCH = 32
RATE = 0.05
MOMENTUM = 0.9
GOAL = 0.95


def initial(random: np.random.Generator, device: str) -> Network:
    def layer(*shape: int) -> tuple[ts.Array, ts.Array]:
        weights = random.normal(0, math.sqrt(2 / math.prod(shape[1:])), shape)
        return ts.asarray(weights, dtype=ts.float32, device=device), ts.zeros(shape[0], device=device)

    return {"first": layer(16, 1, 3, 3), "second": layer(32, 16, 3, 3), "last": layer(10, 32 * 2 * 2)}


def scores(network: Network, x: ts.Array) -> ts.Array:
    for name in ("first", "second"):
        x = ts.nn.max_pool(ts.nn.relu(ts.nn.conv(x, *network[name], padding=1)), 2)
    weights, bias = network["last"]
    return x.reshape(x.shape[0], -1) @ weights.T + bias


def loss(network: Network, x: ts.Array, labels: ts.Array) -> ts.Array:
    logs = ts.nn.log_softmax(scores(network, x))
    return -ts.mean(ts.take_along_axis(logs, labels[:, None], axis=1))


def moved(start: Network, direction: Network, by: float) -> Network:
    return {name: (w + by * direction[name][0], b + by * direction[name][1]) for name, (w, b) in start.items()}


@ts.jit
def step(
    network: Network, velocity: Network, x: ts.Array, labels: ts.Array, rate: float
) -> tuple[Network, Network, ts.Array]:
    """One step of descent with momentum. `rate` is data, so changing it compiles nothing."""
    value, slope = ts.value_and_grad(loss)(network, x, labels)
    velocity = moved(slope, velocity, MOMENTUM)
    return moved(network, velocity, -rate), velocity, value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    random, digits = np.random.default_rng(options.seed), load_digits()
    pictures, labels = (digits.images[:, None] / 8 - 0.6).astype(np.float32), digits.target
    held_out, training = np.split(random.permutation(len(labels)), [len(labels) // 4])

    network = initial(random, options.device)
    velocity = {name: (ts.zeros_like(w), ts.zeros_like(b)) for name, (w, b) in network.items()}
    for epoch in range(options.epochs):
        start, rate, losses = time.perf_counter(), RATE * (1 - epoch / options.epochs), []
        for batch in random.permutation(training)[: len(training) // BATCH * BATCH].reshape(-1, BATCH):
            network, velocity, value = step(network, velocity, pictures[batch], labels[batch], rate)
            losses.append(value)
        mean = statistics.fmean(map(float, losses))
        print(f"epoch {epoch + 1}: loss {mean:.3f}, in {time.perf_counter() - start:.2f} s")

    guesses = ts.jit(scores)(network, pictures[held_out]).numpy().argmax(axis=1)
    accuracy = np.mean(guesses == labels[held_out])
    print(f"accuracy {accuracy:.1%} on {len(held_out)} held-out digits")
    if accuracy < GOAL:
        sys.exit(f"that is less than {GOAL:.0%}")


if __name__ == "__main__":
    main()
