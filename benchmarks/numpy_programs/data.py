"""Statistics and clustering."""

from typing import Any

import numpy as np
from scipy import special

from .registry import program


def _with_gaps(rng: np.random.Generator) -> Any:
    table = rng.normal(size=(20000, 60)) @ rng.normal(size=(60, 60))
    table[rng.random(table.shape) < 0.02] = np.nan
    return table


@program(lambda rng: (_with_gaps(rng),))
def clean_and_correlate(table: Any) -> Any:
    centre, spread = np.nanmedian(table, axis=0), np.nanstd(table, axis=0)
    scores = (table - centre) / spread
    scores[np.isnan(scores)] = 0
    low, high = np.percentile(scores, [1, 99], axis=0)
    correlations = np.corrcoef(np.clip(scores, low, high), rowvar=False)
    return correlations, np.linalg.eigvalsh(correlations)


@program(lambda rng: (rng.gamma(2, size=2000), rng.integers(2000, size=(1000, 2000))))
def bootstrap(sample: Any, draws: Any) -> Any:
    resampled = sample[draws]
    means, deviations = resampled.mean(axis=1), resampled.std(axis=1, ddof=1)
    skews = (((resampled - means[:, None]) / deviations[:, None]) ** 3).mean(axis=1)
    return np.percentile(skews, [2.5, 50, 97.5]), np.quantile(means, [0.025, 0.975])


@program(lambda rng: (rng.uniform(50, 150, 500_000), rng.uniform(0.1, 2, 500_000)))
def option_prices(spots: Any, years: Any, strike: float = 100.0, rate: float = 0.03) -> Any:
    volatility = np.polyval([2e-5, -4e-3, 0.4], spots)
    d1 = (np.log(spots / strike) + (rate + volatility**2 / 2) * years) / (volatility * years**0.5)
    d2 = d1 - volatility * np.sqrt(years)
    call = spots * special.ndtr(d1) - strike * np.exp(-rate * years) * special.ndtr(d2)
    return call, call - spots + strike * np.exp(-rate * years)


def _blobs(rng: np.random.Generator, count: int, dimensions: int) -> Any:
    return rng.normal(size=(count, dimensions)) + 3 * rng.integers(3, size=(count, dimensions))


@program(lambda rng: (_blobs(rng, 10000, 8),))
def k_means(points: Any, k: int = 12, rounds: int = 20) -> Any:
    centres = points[:k].copy()
    for _ in range(rounds):
        distances = np.linalg.norm(points[:, None, :] - centres[None, :, :], axis=2)
        labels = np.argmin(distances, axis=1)
        sums = np.zeros((k, points.shape[1]))
        np.add.at(sums, labels, points)
        centres = sums / np.maximum(np.bincount(labels, minlength=k), 1)[:, None]
    return centres, labels


@program(lambda rng: (_blobs(rng, 5000, 3),))
def gaussian_mixture(x: Any, k: int = 5, rounds: int = 25) -> Any:
    n, d = x.shape
    means, weights = x[:k].copy(), np.full(k, 1 / k)
    covariances = np.array([np.cov(x.T) for _ in range(k)])
    for _ in range(rounds):
        logs = np.zeros((n, k))
        for j in range(k):
            offsets = x - means[j]
            squares = np.sum(offsets @ np.linalg.inv(covariances[j]) * offsets, axis=1)
            logs[:, j] = np.log(weights[j]) - 0.5 * (squares + np.linalg.slogdet(covariances[j])[1])
        shares = np.exp(logs - logs.max(axis=1, keepdims=True))
        shares /= shares.sum(axis=1, keepdims=True)
        totals = shares.sum(axis=0)
        weights, means = totals / n, shares.T @ x / totals[:, None]
        for j in range(k):
            offsets = x - means[j]
            covariances[j] = (shares[:, j] * offsets.T) @ offsets / totals[j] + 1e-6 * np.eye(d)
    return means, covariances
