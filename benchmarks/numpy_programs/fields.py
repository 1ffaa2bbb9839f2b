"""Partial differential equations, stepped in time."""

from typing import Any

import numpy as np

from .registry import program


@program(lambda rng: (rng.random((200, 200)),))
def heat(start: Any, steps: int = 2000, alpha: float = 0.2) -> Any:
    u = start.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] += alpha * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
        u[0, :] = u[1, :]
        u[-1, :] = u[-2, :]
    return u


@program(lambda rng: (0.4 + 0.1 * rng.random((256, 256)),))
def seismic_wave(speed: Any, steps: int = 800) -> Any:
    n = len(speed)
    previous, current = np.zeros((n, n)), np.zeros((n, n))
    seismogram = np.zeros((steps, n))
    for step in range(steps):
        following = np.zeros((n, n))
        laplacian = (
            current[2:, 1:-1]
            + current[:-2, 1:-1]
            + current[1:-1, 2:]
            + current[1:-1, :-2]
            - 4 * current[1:-1, 1:-1]
        )
        following[1:-1, 1:-1] = (
            2 * current[1:-1, 1:-1] - previous[1:-1, 1:-1] + speed[1:-1, 1:-1] ** 2 * laplacian
        )
        following[n // 2, n // 2] += np.exp(-(((step - 30) / 10) ** 2))
        previous, current = current, following
        seismogram[step] = current[10]
    return seismogram


def _periodic_laplacian(z: Any) -> Any:
    return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1) - 4 * z


@program(lambda rng: (1 - 0.1 * rng.random((128, 128)), 0.3 * rng.random((128, 128))))
def reaction_diffusion(u: Any, v: Any, steps: int = 1000) -> Any:
    feed, kill = 0.035, 0.06
    for _ in range(steps):
        reaction = u * v * v
        u = u + 0.16 * _periodic_laplacian(u) - reaction + feed * (1 - u)
        v = v + 0.08 * _periodic_laplacian(v) + reaction - (feed + kill) * v
    return u, v


def _pressure(p: Any, source: Any, h: float, sweeps: int) -> Any:
    for _ in range(sweeps):
        old = p.copy()
        p[1:-1, 1:-1] = (
            old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1] - h**2 * source
        ) / 4
        p[:, -1] = p[:, -2]
        p[:, 0] = p[:, 1]
        p[0, :] = p[1, :]
        p[-1, :] = 0
    return p


def _advanced(f: Any, u: Any, v: Any, h: float, dt: float, viscosity: float) -> Any:
    middle = f[1:-1, 1:-1]
    carried = u[1:-1, 1:-1] * (middle - f[1:-1, :-2]) + v[1:-1, 1:-1] * (middle - f[:-2, 1:-1])
    spread = f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1] - 4 * middle
    return middle - dt / h * carried + viscosity * dt / h**2 * spread


@program(lambda rng: (np.sin(np.linspace(0, np.pi, 81)),))
def driven_cavity(lid: Any, steps: int = 150, dt: float = 0.001) -> Any:
    n = len(lid)
    h = 2 / (n - 1)
    u, v, p = np.zeros((n, n)), np.zeros((n, n)), np.zeros((n, n))
    for _ in range(steps):
        divergence = (u[1:-1, 2:] - u[1:-1, :-2] + v[2:, 1:-1] - v[:-2, 1:-1]) / (2 * h)
        p = _pressure(p, divergence / dt, h, 30)
        new_u = _advanced(u, u, v, h, dt, 0.1) - dt / (2 * h) * (p[1:-1, 2:] - p[1:-1, :-2])
        new_v = _advanced(v, u, v, h, dt, 0.1) - dt / (2 * h) * (p[2:, 1:-1] - p[:-2, 1:-1])
        u[1:-1, 1:-1], v[1:-1, 1:-1] = new_u, new_v
        u[-1, :] = lid
    return u, v, p


@program(lambda rng: (1 + (np.arange(4000) > 2500) * 3.0,))
def maxwell_line(permittivity: Any, steps: int = 5000) -> Any:
    e, h = np.zeros(len(permittivity)), np.zeros(len(permittivity) - 1)
    probe = []
    for t in range(steps):
        h += 0.5 * (e[1:] - e[:-1])
        e[1:-1] += 0.5 / permittivity[1:-1] * (h[1:] - h[:-1])
        e[1500] += np.sin(0.05 * t)
        probe.append(e[2000])
    return e, np.array(probe)


@program(lambda rng: (np.exp(-(np.linspace(-20, 20, 4096) ** 2)) + 0j,))
def split_step(psi: Any, steps: int = 400, dt: float = 0.005) -> Any:
    x = np.linspace(-20, 20, len(psi))
    k = 2 * np.pi * np.fft.fftfreq(len(psi), x[1] - x[0])
    kinetic = np.exp(-0.5j * k**2 * dt)
    for _ in range(steps):
        psi = psi * np.exp(-1j * dt * (0.5 * x**2 + np.abs(psi) ** 2))
        psi = np.fft.ifft(kinetic * np.fft.fft(psi))
    return np.abs(psi) ** 2


@program(lambda rng: (rng.random((300, 300)) < 0.3,))
def game_of_life(alive: Any, generations: int = 200) -> Any:
    board = alive.astype(np.int32)
    for _ in range(generations):
        padded = np.pad(board, 1, mode="wrap")
        neighbours = sum(
            padded[i : i + len(board), j : j + len(board)] for i in range(3) for j in range(3)
        )
        neighbours = neighbours - board
        board = ((neighbours == 3) | ((board == 1) & (neighbours == 2))).astype(np.int32)
    return board
