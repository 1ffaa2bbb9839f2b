"""The models and their inputs. Every process that builds a case gets the same values."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .resnet import ResNet

_LEAST_VOCABULARY = 1000


class _FirstOutput(nn.Module):
    """A model of Transformers as a function from tensors to one tensor."""

    def __init__(self, model: nn.Module, **keywords: Any) -> None:
        super().__init__()
        self.model = model
        self.keywords = keywords

    def forward(self, values: Tensor, mask: Tensor | None = None) -> Tensor:
        masks = {} if mask is None else {"attention_mask": mask}
        return self.model(values, **masks, **self.keywords)[0]


@dataclasses.dataclass(frozen=True)
class Case:
    kind: str  # "text", "decoder", "image" or "speech"
    load: Callable[[], nn.Module]
    shape: tuple[int, ...]
    precision: str = "float32"  # Or "bfloat16", or "int8" for the weights of linear layers.

    def model(self) -> nn.Module:
        torch.manual_seed(0)
        model = self.load().eval()
        for parameter in model.parameters():  # Out of the mapped file, into ordinary memory.
            parameter.data = parameter.data.clone()
        if self.precision == "int8":
            from torchao.quantization import Int8WeightOnlyConfig, quantize_

            quantize_(model, Int8WeightOnlyConfig(set_inductor_config=False))
        return model.to(torch.bfloat16) if self.precision == "bfloat16" else model

    def forward(self) -> nn.Module:
        """A decoder gives the logits of its last position, as it does for a prompt."""
        model = self.model()
        if self.kind == "decoder":
            return _FirstOutput(model, use_cache=False, logits_to_keep=1).eval()
        return _FirstOutput(model).eval() if hasattr(model, "config") else model

    def inputs(self) -> tuple[Tensor, ...]:
        generator = torch.Generator().manual_seed(1)
        if self.kind in ("image", "speech"):
            values = torch.randn(self.shape, generator=generator)
            return (values.bfloat16() if self.precision == "bfloat16" else values,)
        tokens = torch.randint(_LEAST_VOCABULARY, self.shape, generator=generator)
        return (tokens,) if self.kind == "decoder" else (tokens, torch.ones_like(tokens))


def _pretrained(architecture: str, name: str) -> nn.Module:
    import transformers

    transformers.logging.set_verbosity_error()
    return getattr(transformers, architecture).from_pretrained(name, dtype=torch.float32)


def _distilgpt2() -> nn.Module:
    model = _pretrained("AutoModelForCausalLM", "distilbert/distilgpt2")
    model.loss_type = "ForCausalLM"  # Or it logs a warning, which breaks the graph.
    return model


def _resnet18() -> nn.Module:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    model = ResNet()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return model


def _random(architecture: str, **settings: Any) -> nn.Module:
    import transformers

    model_class = getattr(transformers, architecture)
    model = model_class(model_class.config_class(**settings)).eval()
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    if norms:  # Without real statistics the values fade into denormals, which are slow.
        for norm in norms:
            norm.train().momentum = 1.0
        with torch.no_grad():
            model(torch.randn(2, 3, 128, 128))
    return model


def _whisper_encoder() -> nn.Module:
    return _random("WhisperModel", decoder_layers=0).encoder


_minilm = partial(_pretrained, "AutoModel", "sentence-transformers/all-MiniLM-L6-v2")
_smollm2 = partial(_pretrained, "AutoModelForCausalLM", "HuggingFaceTB/SmolLM2-135M-Instruct")
_dinov2 = partial(_pretrained, "AutoModel", "facebook/dinov2-small")
_resnet50 = partial(_random, "ResNetForImageClassification", num_labels=1000)
_mobilenet = partial(_random, "MobileNetV2ForImageClassification", num_labels=1000)
_convnext = partial(
    _random, "ConvNextForImageClassification", num_labels=1000, layer_scale_init_value=0.5
)
_IMAGE = (3, 224, 224)

CASES = {
    "minilm-1x128": Case("text", _minilm, (1, 128)),
    "minilm-8x64": Case("text", _minilm, (8, 64)),
    "distilgpt2": Case("decoder", _distilgpt2, (1, 128)),
    "smollm2": Case("decoder", _smollm2, (1, 128)),
    "dinov2": Case("image", _dinov2, (1, *_IMAGE)),
    "resnet18": Case("image", _resnet18, (1, *_IMAGE)),
    "resnet18-8": Case("image", _resnet18, (8, *_IMAGE)),
    # With random weights:
    "t5-encoder": Case("text", partial(_random, "T5EncoderModel"), (1, 128)),
    "resnet50": Case("image", _resnet50, (1, *_IMAGE)),
    "mobilenetv2": Case("image", _mobilenet, (1, *_IMAGE)),
    "convnext": Case("image", _convnext, (1, *_IMAGE)),
    "whisper-encoder": Case("speech", _whisper_encoder, (1, 80, 3000)),
    "wav2vec2": Case("speech", partial(_random, "Wav2Vec2Model"), (1, 32000)),
}
