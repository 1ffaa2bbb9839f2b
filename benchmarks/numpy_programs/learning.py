"""Iterative linear algebra, and small networks."""

from typing import Any

import numpy as np

from .registry import program


def _minus_laplacian(p: Any) -> Any:
    result = 4 * p
    result[1:] -= p[:-1]
    result[:-1] -= p[1:]
    result[:, 1:] -= p[:, :-1]
    result[:, :-1] -= p[:, 1:]
    return result


@program(lambda rng: (rng.normal(size=(200, 200)),))
def conjugate_gradients(b: Any, iterations: int = 500) -> Any:
    x, r = np.zeros(b.shape), b.copy()
    p, squares = r.copy(), np.sum(r * r)
    for _ in range(iterations):
        q = _minus_laplacian(p)
        alpha = squares / np.sum(p * q)
        x += alpha * p
        r -= alpha * q
        new_squares = np.sum(r * r)
        p = r + new_squares / squares * p
        squares = new_squares
    return x


@program(lambda rng: (rng.random((400, 300)), rng.random((400, 10)), rng.random((10, 300))))
def factorise(v: Any, w: Any, h: Any, iterations: int = 200) -> Any:
    errors = []
    for iteration in range(iterations):
        h = h * (w.T @ (v / (w @ h + 1e-9))) / w.sum(axis=0)[:, None]
        w = w * ((v / (w @ h + 1e-9)) @ h.T) / h.sum(axis=1)
        if iteration % 20 == 0:
            errors.append(np.linalg.norm(v - w @ h))
    return w, h, np.array(errors)


@program(lambda rng: (rng.normal(size=(300, 600)) / 20, rng.normal(size=300)))
def lasso(a: Any, b: Any, penalty: float = 0.05, iterations: int = 1000) -> Any:
    step = 1 / np.linalg.norm(a, 2) ** 2
    x, z, t = np.zeros(a.shape[1]), np.zeros(a.shape[1]), 1.0
    for _ in range(iterations):
        moved = z - step * (a.T @ (a @ z - b))
        following = np.sign(moved) * np.maximum(np.abs(moved) - step * penalty, 0)
        next_t = (1 + np.sqrt(1 + 4 * t**2)) / 2
        z = following + (t - 1) / next_t * (following - x)
        x, t = following, next_t
    return x


@program(lambda rng: (rng.normal(size=(2048, 20)), rng.integers(5, size=2048)))
def train_perceptron(x: Any, labels: Any, epochs: int = 30, batch: int = 128) -> Any:
    rng = np.random.default_rng(1)
    w1, b1 = rng.normal(size=(20, 64)) * 0.1, np.zeros(64)
    w2, b2 = rng.normal(size=(64, 5)) * 0.1, np.zeros(5)
    targets = np.eye(5)[labels]
    losses = np.zeros(epochs)
    for epoch in range(epochs):
        for start in range(0, len(x), batch):
            inputs, wanted = x[start : start + batch], targets[start : start + batch]
            hidden = np.tanh(inputs @ w1 + b1)
            scores = hidden @ w2 + b2
            exps = np.exp(scores - scores.max(axis=1, keepdims=True))
            chances = exps / exps.sum(axis=1, keepdims=True)
            losses[epoch] -= np.mean(np.sum(wanted * np.log(chances), axis=1))
            error = (chances - wanted) / batch
            hidden_error = error @ w2.T * (1 - hidden**2)
            w2 -= 0.1 * hidden.T @ error
            b2 -= 0.1 * error.sum(axis=0)
            w1 -= 0.1 * inputs.T @ hidden_error
            b1 -= 0.1 * hidden_error.sum(axis=0)
    return w1, w2, losses


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


@program(lambda rng: (rng.normal(size=(500, 16, 24)), rng.normal(size=(24 + 64, 256)) * 0.1))
def recurrent_layer(sequence: Any, weights: Any) -> Any:
    width = weights.shape[1] // 4
    h, c = np.zeros((sequence.shape[1], width)), np.zeros((sequence.shape[1], width))
    states = np.empty((len(sequence), *h.shape))
    for t, x in enumerate(sequence):
        i, f, o, g = np.split(np.hstack([x, h]) @ weights, 4, axis=1)
        c = _sigmoid(f) * c + _sigmoid(i) * np.tanh(g)
        h = _sigmoid(o) * np.tanh(c)
        states[t] = h
    return states
