"""Trains attention and a triangle update in PyTorch, with and without einjit.patch().

The model knows nothing of einjit: it calls torch.einsum.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence

import torch
from torch import nn

import einjit


def weights(*shape: int, fan_in: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(shape) / fan_in**0.5)


class TriangleUpdate(nn.Module):
    """Updates each pair (i, j) from the pairs (i, k) and (j, k) that close a triangle with it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.left, self.right, self.out = (
            weights(channels, channels, fan_in=channels) for _ in range(3)
        )

    def forward(self, pairs: torch.Tensor) -> torch.Tensor:
        left = torch.einsum("bikc,cd->bikd", pairs, self.left)
        right = torch.einsum("bjkc,cd->bjkd", pairs, self.right)
        triangles = torch.einsum("bikd,bjkd->bijd", left, right)
        return torch.einsum("bijd,dc->bijc", triangles, self.out / pairs.shape[1])


class RowAttention(nn.Module):
    """Attention along each row of pairs."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (
            weights(channels, heads, channels // heads, fan_in=channels) for _ in range(4)
        )

    def forward(self, pairs: torch.Tensor) -> torch.Tensor:
        query, key, value = (
            torch.einsum("bijc,chd->bijhd", pairs, w)
            for w in (self.query / self.query.shape[-1] ** 0.5, self.key, self.value)
        )
        attention = torch.einsum("biqhd,bikhd->bihqk", query, key).softmax(-1)
        mixed = torch.einsum("bihqk,bikhd->biqhd", attention, value)
        return torch.einsum("biqhd,chd->biqc", mixed, self.out)


class PairModel(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList([TriangleUpdate(channels), RowAttention(channels, heads=4)])

    def forward(self, pairs: torch.Tensor) -> torch.Tensor:
        for layer in self.layers:
            pairs = pairs + layer(pairs)
        return pairs


def training_step(length: int = 64, channels: int = 64) -> Callable[[], float]:
    """A new model that learns to remove noise. Each call trains it once and gives the loss."""
    torch.manual_seed(0)
    model = PairModel(channels)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    points = torch.randn(2, length, channels)
    clean = points[:, :, None] * points[:, None, :]
    noisy = clean + torch.randn_like(clean)

    def step() -> float:
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(noisy), clean)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def train(name: str, options: argparse.Namespace) -> list[float]:
    step = training_step(options.length, options.channels)
    losses, seconds = [], []
    for _ in range(options.steps):
        start = time.perf_counter()
        losses.append(step())
        seconds.append(time.perf_counter() - start)
    milliseconds = 1e3 * statistics.median(seconds)
    print(f"{name:8} loss {losses[0]:.5f} -> {losses[-1]:.5f}, {milliseconds:.1f} ms a step")
    return losses


def main(arguments: Sequence[str] | None = None) -> tuple[list[float], list[float]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=64)
    parser.add_argument("--channels", type=int, default=64)
    parser.add_argument("--steps", type=int, default=20)
    options = parser.parse_args(arguments)

    plain = train("PyTorch", options)
    with einjit.patch():
        return plain, train("einjit", options)


if __name__ == "__main__":
    main()
