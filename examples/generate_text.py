"""Generates text with a decoder from Hugging Face, in PyTorch and then compiled by einjit.

python examples/generate_text.py "The tallest mountain in Europe is"
python examples/generate_text.py --weights int8  # With torchao.
"""

import argparse
import time
from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def generate(name: str, model: Any, tokenizer: Any, options: argparse.Namespace) -> str:
    prompt = tokenizer(options.prompt, return_tensors="pt")
    seconds = []
    for _ in range(2):  # The first time compiles.
        start = time.perf_counter()
        tokens = model.generate(
            **prompt,
            min_new_tokens=options.tokens,
            max_new_tokens=options.tokens,
            do_sample=False,
            cache_implementation="static",  # It is written in place, and never copied.
            pad_token_id=tokenizer.eos_token_id,
        )
        seconds.append(time.perf_counter() - start)
    text: str = tokenizer.decode(tokens[0], skip_special_tokens=True)
    rate = options.tokens / seconds[1]
    print(f"{name}: {rate:.1f} tokens a second, after a first call of {seconds[0]:.1f} s\n{text}\n")
    return text


def main(arguments: Sequence[str] | None = None) -> tuple[str, str]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The tallest mountain in Europe is")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--weights", choices=("float32", "bfloat16", "int8"), default="float32")
    options = parser.parse_args(arguments)

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    dtype = torch.bfloat16 if options.weights == "bfloat16" else torch.float32
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=dtype)
    if options.weights == "int8":
        from torchao.quantization import Int8WeightOnlyConfig, quantize_

        quantize_(model, Int8WeightOnlyConfig())
    plain = generate("PyTorch", model, tokenizer, options)
    # In place: `torch.compile(model).generate` would call the original model.
    model.compile(backend="einjit", options={"freeze": True})
    return plain, generate("einjit", model, tokenizer, options)


if __name__ == "__main__":
    main()
