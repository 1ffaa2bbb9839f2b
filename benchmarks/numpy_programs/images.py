"""Image filters and signal processing."""

from typing import Any

import numpy as np

from .registry import program


def _filtered(image: Any, kernel: Any) -> Any:
    size = len(kernel)
    padded = np.pad(image, size // 2, mode="reflect")
    result = np.zeros(image.shape)
    for i in range(size):
        for j in range(size):
            result += kernel[i, j] * padded[i : i + image.shape[0], j : j + image.shape[1]]
    return result


@program(lambda rng: (rng.random((800, 1000, 3)),))
def edges(rgb: Any) -> Any:
    grey = rgb @ np.array([0.299, 0.587, 0.114])
    bell = np.exp(-0.5 * np.arange(-2, 3) ** 2)
    smooth = _filtered(grey, np.outer(bell, bell) / bell.sum() ** 2)
    sobel = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
    gx, gy = _filtered(smooth, sobel), _filtered(smooth, sobel.T)
    strength = np.hypot(gx, gy)
    strength[strength < 0.3 * strength.max()] = 0
    return strength, np.degrees(np.arctan2(gy, gx))


@program(lambda rng: (rng.random((400, 400)),))
def anisotropic_smoothing(image: Any, iterations: int = 40) -> Any:
    u = np.asarray(image, dtype=float)
    for _ in range(iterations):
        gy, gx = np.gradient(u)
        conductance = 1 / (1 + (gx**2 + gy**2) / 0.1**2)
        u = u + 0.2 * (
            np.gradient(conductance * gx, axis=1) + np.gradient(conductance * gy, axis=0)
        )
    return u


@program(lambda rng: (rng.beta(2, 5, (600, 800)),))
def despeckle_and_equalise(image: Any) -> Any:
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, mode="edge"), (3, 3))
    clean = np.median(windows, axis=(2, 3))
    counts, bounds = np.histogram(clean, bins=256, range=(0, 1))
    cumulative = counts.cumsum() / clean.size
    return np.interp(clean.ravel(), bounds[:-1], cumulative).reshape(clean.shape)


@program(lambda rng: (rng.normal(size=400_000),))
def mel_spectrogram(signal: Any, width: int = 512, hop: int = 160, bands: int = 40) -> Any:
    emphasised = np.r_[signal[0], signal[1:] - 0.97 * signal[:-1]]
    starts = np.arange(0, len(signal) - width, hop)
    frames = emphasised[starts[:, None] + np.arange(width)] * np.hanning(width)
    power = np.abs(np.fft.rfft(frames, axis=1)) ** 2
    corners = np.expm1(np.linspace(0, np.log1p(width / 2), bands + 2))
    bank = np.zeros((bands, width // 2 + 1))
    for band in range(bands):
        bank[band] = np.interp(np.arange(width // 2 + 1), corners[band : band + 3], [0, 1, 0])
    decibels = 10 * np.log10(power @ bank.T + 1e-10)
    return decibels - decibels.mean(axis=0)


@program(lambda rng: (np.sort(100 * rng.random(1500)), rng.normal(size=1500)))
def periodogram(times: Any, values: Any, count: int = 1500) -> Any:
    omega = np.linspace(0.01, 10, count)[:, None]
    y = values - values.mean()
    doubled = 2 * omega * times
    shift = np.arctan2(np.sin(doubled).sum(axis=1), np.cos(doubled).sum(axis=1))[:, None] / 2
    c, s = np.cos(omega * times - shift), np.sin(omega * times - shift)
    return 0.5 * ((c @ y) ** 2 / (c**2).sum(axis=1) + (s @ y) ** 2 / (s**2).sum(axis=1))
