"""Fits a CP decomposition to a noisy low-rank tensor, by gradient descent with einjit.grad."""

import argparse
from collections.abc import Sequence

import numpy as np

import einjit


def compose(factors: Sequence[np.ndarray]) -> np.ndarray:
    return np.einsum("ir,jr,kr->ijk", *factors)


def relative_error(factors: Sequence[np.ndarray], target: np.ndarray) -> np.floating:
    """The squared error, as a share of the target's squared norm."""
    return np.sum((compose(factors) - target) ** 2) / np.sum(target**2)


def fit(target: np.ndarray, rank: int, steps: int, rate: float = 0.05) -> list[np.ndarray]:
    """Adam, without its correction of the first steps."""
    rng = np.random.default_rng(1)
    factors = [0.3 * rng.normal(size=(extent, rank)) for extent in target.shape]
    means = [np.zeros_like(factor) for factor in factors]
    squares = [np.zeros_like(factor) for factor in factors]
    gradient_of = einjit.jit(einjit.grad(relative_error))
    for _ in range(steps):
        gradients = gradient_of(factors, target)
        for factor, mean, square, gradient in zip(factors, means, squares, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            factor -= rate * mean / (np.sqrt(square) + 1e-12)
    return factors


def main(arguments: Sequence[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--rank", type=int, default=6)
    parser.add_argument("--steps", type=int, default=400)
    options = parser.parse_args(arguments)

    rng = np.random.default_rng(0)
    target = compose(list(rng.normal(size=(3, options.size, options.rank))))
    target += 0.01 * target.std() * rng.normal(size=target.shape)
    error = float(relative_error(fit(target, options.rank, options.steps), target)) ** 0.5
    print(f"relative error after {options.steps} steps: {error:.4f} (the noise is 0.01)")
    return error


if __name__ == "__main__":
    main()
