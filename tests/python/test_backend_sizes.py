"""Symbolic sizes in the torch.compile back end."""

import pytest

import einjit

torch = pytest.importorskip("torch")

from backend_testing import compiled, values_and_gradients  # noqa: E402
from torch import nn  # noqa: E402


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.positions = nn.Parameter(torch.randn(1600, 32))
        self.norm, self.heads, self.out = nn.LayerNorm(32), nn.Linear(32, 96), nn.Linear(32, 32)

    def forward(self, x):
        batch, length, _ = x.shape
        x = x + self.positions[:length]
        q, k, v = self.heads(self.norm(x)).view(batch, length, 3, 2, 16).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return (x + self.out(mixed.transpose(1, 2).reshape(x.shape))).mean(1)


def speech():
    layers = nn.Conv1d(2, 8, 10, 5), nn.GELU(), nn.Conv1d(8, 8, 3, 2, padding=1), nn.AvgPool1d(2)
    return nn.Sequential(*layers)


def image():
    layers = nn.Conv2d(3, 64, 3, 2, 1), nn.ReLU(), nn.Conv2d(64, 64, 3, padding=1), nn.ReLU()
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1))


# Each has its input's shape at a length, and lengths of one class.
MODELS = {
    "attention": (Block, lambda n: (2, n, 32), [*range(65, 82), 127, 64]),
    "long attention": (Block, lambda n: (5, n, 32), [300, 256, 257, 337, 383]),
    "longer attention": (Block, lambda n: (1, n, 32), [1100, 1024, 1535, 1297]),
    "speech": (speech, lambda n: (1, 2, n), [*range(300, 322), 256, 383]),
    "image": (image, lambda n: (1, 3, n, 190 - n), [*range(65, 74), 126, 64]),
}


@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_one_plan_serves_a_class_of_lengths(name, freeze):
    make, shape_at, lengths = MODELS[name]
    torch.manual_seed(0)
    model = make().eval()
    function, recorder = compiled(model, dynamic=True, freeze=freeze)
    einjit.cache_clear()
    for length in lengths:
        x = torch.randn(shape_at(length))
        torch.testing.assert_close(function(x), model(x), rtol=1e-4, atol=1e-4)
    assert (len(recorder.graphs), einjit.cache_info().plans) == (1, 1)
    if freeze and name == "attention":
        recipes = recorder.parts[0].frozen._runners.values()
        runs = [recipe.function.runs for recipe in recipes]
        function(torch.randn(shape_at(20)))
        assert runs and runs == [recipe.function.runs for recipe in recipes]


@pytest.mark.parametrize("name", ["attention", "long attention"])
def test_training_shares_its_plans(name):
    make, shape_at, lengths = MODELS[name]
    torch.manual_seed(0)
    model = make().double()
    function, recorder = compiled(model, dynamic=True)
    einjit.cache_clear()
    for length in lengths:
        x, leaves = torch.randn(shape_at(length), dtype=torch.float64), [*model.parameters()]
        torch.testing.assert_close(
            values_and_gradients(function, x, leaves=leaves),
            values_and_gradients(model, x, leaves=leaves),
        )
    assert len(recorder.graphs) == 2
    assert 2 <= einjit.cache_info().plans <= len(recorder.parts)
