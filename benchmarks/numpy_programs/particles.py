"""Particles, oscillators and orbits."""

from typing import Any

import numpy as np

from .registry import program


def _accelerations(positions: Any, masses: Any) -> Any:
    offsets = positions[np.newaxis, :, :] - positions[:, np.newaxis, :]
    inverse_cubes = (np.sum(offsets**2, axis=-1) + 0.1**2) ** -1.5
    np.fill_diagonal(inverse_cubes, 0)
    return np.sum(offsets * (inverse_cubes * masses)[:, :, np.newaxis], axis=1)


@program(lambda rng: (rng.normal(size=(200, 3)), rng.normal(size=(200, 3)), rng.random(200) / 200))
def gravity(positions: Any, velocities: Any, masses: Any, steps: int = 100) -> Any:
    x, v, dt = np.array(positions), np.array(velocities), 0.01
    kinetic = np.empty(steps)
    a = _accelerations(x, masses)
    for step in range(steps):
        v += 0.5 * dt * a
        x += dt * v
        a = _accelerations(x, masses)
        v += 0.5 * dt * a
        kinetic[step] = 0.5 * np.sum(masses * np.sum(v**2, axis=1))
    return x, kinetic


@program(lambda rng: (rng.random((20000, 2)), rng.normal(size=(20000, 2))))
def bouncing_balls(start: Any, thrown: Any, steps: int = 400, dt: float = 0.002) -> Any:
    x, v = start.copy(), thrown.copy()
    for _ in range(steps):
        v[:, 1] -= 9.81 * dt
        x += v * dt
        below = x[:, 1] < 0
        x[below, 1] = -x[below, 1]
        v[below, 1] *= -0.9
        outside = (x[:, 0] < 0) | (x[:, 0] > 1)
        v[outside, 0] *= -1
    return x, v


@program(lambda rng: (10 * rng.random((300, 2)), rng.uniform(-np.pi, np.pi, 300)))
def flocking(positions: Any, angles: Any, steps: int = 30, box: float = 10.0) -> Any:
    order = []
    for _ in range(steps):
        dx = positions[:, None, 0] - positions[None, :, 0]
        dy = positions[:, None, 1] - positions[None, :, 1]
        dx -= box * np.round(dx / box)
        dy -= box * np.round(dy / box)
        weights = np.exp(-(dx**2 + dy**2))
        angles = np.arctan2(weights @ np.sin(angles), weights @ np.cos(angles))
        positions = (positions + 0.1 * np.column_stack([np.cos(angles), np.sin(angles)])) % box
        order.append(np.abs(np.mean(np.exp(1j * angles))))
    return positions, np.array(order)


def _predators_and_prey(state: Any) -> Any:
    prey, predators = state
    return np.array([1.5 * prey - prey * predators, prey * predators - 3 * predators])


@program(lambda rng: (1 + rng.random((2, 1000)),))
def runge_kutta(state: Any, steps: int = 1000, dt: float = 0.005) -> Any:
    for _ in range(steps):
        k1 = _predators_and_prey(state)
        k2 = _predators_and_prey(state + 0.5 * dt * k1)
        k3 = _predators_and_prey(state + 0.5 * dt * k2)
        k4 = _predators_and_prey(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return state


@program(lambda rng: (np.linspace(-2, 0.7, 500), np.linspace(-1.2, 1.2, 400)))
def mandelbrot(xs: Any, ys: Any, iterations: int = 40) -> Any:
    real, imaginary = np.meshgrid(xs, ys)
    c = real + 1j * imaginary
    z, counts = np.zeros(c.shape, dtype=complex), np.zeros(c.shape, dtype=int)
    for _ in range(iterations):
        inside = np.abs(z) <= 2
        z[inside] = z[inside] ** 2 + c[inside]
        counts[inside] += 1
    return counts
