"""Models in bfloat16 and int8 are as close to their float32 results as eager's versions are."""

import copy

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from einjit._backend.freezing import held_bytes  # noqa: E402
from tests.python.backend_testing import compiled, values_and_gradients  # noqa: E402


class Encoder(nn.Module):
    shape = (2, 33, 64)

    def __init__(self):
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(64, 64) for _ in range(4))
        self.norm = nn.LayerNorm(64)
        self.feed = nn.Sequential(nn.Linear(64, 136), nn.GELU(), nn.Linear(136, 64))

    def forward(self, x):
        *inner, out = self.projections
        heads = (each(x).unflatten(-1, (2, 32)).transpose(1, 2) for each in inner)
        mixed = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = self.norm(x + out(mixed.transpose(1, 2).flatten(2)))
        return x + self.feed(x)


class Convolutions(nn.Sequential):
    shape = (2, 3, 18, 18)

    def __init__(self):
        first = nn.Conv2d(3, 32, 3, padding=1), nn.SiLU()
        super().__init__(*first, nn.Conv2d(32, 32, 3, 2, 1), nn.Tanh(), nn.Conv2d(32, 16, 1))


def seeded(kind):
    torch.manual_seed(0)
    return kind(), torch.randn(kind.shape)


def assert_as_close(ours, eager, precise):
    def error(x):
        return (x.float() - precise).norm()

    assert ours.dtype == eager.dtype
    assert error(ours) <= 1.2 * error(eager) + 1e-6


def held(recorder):
    return held_bytes(part.frozen for part in recorder.parts)


@pytest.mark.parametrize("kind", [Encoder, Convolutions])
@pytest.mark.parametrize("freeze", [False, True])
@torch.no_grad()
def test_a_model_in_bfloat16(kind, freeze):
    model, x = seeded(kind)
    narrow = copy.deepcopy(model).bfloat16()
    ours, recorder = compiled(narrow, freeze=freeze)
    assert_as_close(ours(x.bfloat16()), narrow(x.bfloat16()), model(x))
    assert held(recorder) <= 1.05 * sum(each.nbytes for each in narrow.parameters())


@pytest.mark.parametrize("kind", [Encoder, Convolutions])
@torch.no_grad()
def test_frozen_inference_under_autocast(kind):
    model, x = seeded(kind)
    precise = model(x)
    with torch.autocast("cpu"):
        assert_as_close(compiled(model, freeze=True)[0](x), model(x), precise)


@pytest.mark.parametrize("kind", [Encoder, Convolutions])
def test_training_under_autocast(kind):
    model, x = seeded(kind)

    def step(function, autocast):
        forward = torch.autocast("cpu", enabled=autocast)(function)
        (result,), gradients = values_and_gradients(forward, x, leaves=list(model.parameters()))
        return result, torch.cat([each.flatten() for each in gradients])

    for each in zip(
        step(compiled(model)[0], True), step(model, True), step(model, False), strict=True
    ):
        assert_as_close(*each)


@pytest.mark.parametrize("scheme", ["weights", "groups", "dynamic", "dynamic with zero points"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@torch.no_grad()
def test_torchao_weights_stay_narrow(scheme, dtype):
    ao = pytest.importorskip("torchao.quantization")
    dynamic = ao.Int8DynamicActivationInt8WeightConfig
    configurations = {
        "weights": ao.Int8WeightOnlyConfig,
        "groups": lambda: ao.Int8WeightOnlyConfig(granularity=ao.PerGroup(8)),
        "dynamic": dynamic,
        "dynamic with zero points": lambda: dynamic(act_mapping_type=ao.MappingType.ASYMMETRIC),
    }
    model, x = seeded(Encoder)
    narrow, configuration = copy.deepcopy(model).to(dtype), configurations[scheme]()
    configuration.set_inductor_config = False  # It would change the whole process's precision.
    ao.quantize_(narrow, configuration)
    ours, recorder = compiled(narrow, freeze=True)
    assert_as_close(ours(x.to(dtype)), narrow(x.to(dtype)), model(x))
    assert held(recorder) <= 1.5 * sum(each.numel() for each in model.parameters())


@torch.no_grad()
def test_frozen_weights_of_four_bits_stay_packed():
    class Packed(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("packed", torch.randint(256, (300, 256), dtype=torch.uint8))
            self.register_buffer("scales", torch.rand(300, 16, 1))

        def forward(self, x):
            levels = torch.stack([self.packed & 15, self.packed >> 4], -1).view(300, 16, 32)
            return x @ ((levels.float() - 8) * self.scales).flatten(1).T

    torch.manual_seed(0)
    model, x = Packed(), torch.randn(3, 512)
    ours, recorder = compiled(model, freeze=True)
    torch.testing.assert_close(ours(x), model(x), rtol=1e-5, atol=1e-3)
    assert held(recorder) == 0


@torch.no_grad()
def test_a_product_takes_what_eager_would_have_rounded():
    x = torch.ones(16, 32, dtype=torch.bfloat16)
    ours, _ = compiled(lambda x: (x + x / 1024) @ x.T - 32)
    assert not ours(x).any()
