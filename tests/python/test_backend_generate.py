"""Transformers' `generate` through the torch.compile back end."""

import pytest

import einjit

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from backend_testing import Recorder, compiled  # noqa: E402

from examples import generate_text  # noqa: E402

TOKENS = 6
WORDS = 97
SHARED = {
    "vocab_size": WORDS,
    "hidden_size": 32,
    "num_attention_heads": 4,
    "initializer_range": 0.3,  # So that the tokens vary, and depend on the earlier ones.
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": None,
}
SETTINGS = {"llama": {"intermediate_size": 48, "num_key_value_heads": 2}, "gpt2": {}}


def decoder(kind, layers=1):
    torch._dynamo.reset()
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind, num_hidden_layers=layers, **SHARED, **SETTINGS[kind]
    )
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def prompts(padded):
    tokens = torch.randint(2, WORDS, (2 if padded else 1, 5))
    tokens[1:, :2] = 0
    return {"input_ids": tokens, "attention_mask": (tokens != 0).long()}


def generate(model, prompt, **keywords):
    keywords |= {"output_logits": True, "return_dict_in_generate": True}
    return model.generate(**prompt, max_new_tokens=TOKENS, do_sample=False, **keywords)


def assert_same(actual, expected):
    assert len(expected.sequences[:, -TOKENS:].unique()) > 2
    assert actual.sequences.tolist() == expected.sequences.tolist()
    torch.testing.assert_close(actual.logits, expected.logits, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("kind", "layers", "padded"), [("llama", 2, True), ("gpt2", 1, False)])
def test_a_static_cache_is_written_in_place_and_no_token_compiles(kind, layers, padded):
    model, prompt, recorder = decoder(kind, layers), prompts(padded), Recorder(fallback=False)
    settings = {"cache_implementation": "static", "max_cache_len": 4096}
    expected = generate(model, prompt, **settings)
    counts, calls = [], []

    def count(_tokens, scores):
        counts.append((len(recorder.graphs), recorder.compilations, recorder.runs))
        return scores

    model.compile(backend=recorder)
    actual = generate(model, prompt, logits_processor=[count], **settings)
    assert_same(actual, expected)
    assert counts == [(1, 1, 1), *((2, 2, runs) for runs in range(2, TOKENS + 1))]
    pairs = zip(actual.past_key_values.layers, expected.past_key_values.layers, strict=True)
    for ours, theirs in pairs:
        torch.testing.assert_close(ours.keys[0], theirs.keys[0], rtol=1e-4, atol=1e-4)

    part = recorder.parts[-1]
    operands = part.operands
    part.operands = lambda arguments: calls.append(operands(arguments)) or calls[-1]
    assert_same(generate(model, prompt, **settings), expected)
    assert (len(recorder.graphs), recorder.compilations) == (2, 2)
    plan = part.function.plan(calls[-1], torch.get_num_threads())
    assert plan.peak_bytes < ours.keys.nbytes / 2
    assert sum(step.kind == "scatter" for step in all_steps(plan.steps())) >= layers
    large = [step for step in plan.steps() if step.bytes >= ours.keys.nbytes]
    assert len(large) == layers and all("masked" in step.kernel for step in large)


def all_steps(steps):
    return [part for step in steps for part in step.parts or [step]]


@pytest.mark.parametrize(("kind", "padded"), [("llama", False), ("gpt2", True)])
def test_the_default_cache_grows_within_one_graph(kind, padded):
    model, prompt, recorder = decoder(kind), prompts(padded), Recorder(fallback=False)
    expected = generate(model, prompt)
    model.compile(backend=recorder)
    assert_same(generate(model, prompt), expected)
    assert recorder.runs == TOKENS
    assert len(recorder.graphs) <= 3  # The prompt, the first token, and any length.


@pytest.mark.parametrize("freeze", [False, True])
def test_a_growing_cache_shares_its_plans(freeze):
    model, prompt = decoder("llama"), {"input_ids": torch.randint(2, WORDS, (1, 66))}
    settings = {"min_new_tokens": 40, "max_new_tokens": 40, "do_sample": False}
    expected, misses = model.generate(**prompt, **settings), []

    def count(_tokens, scores):
        misses.append(einjit.cache_info().misses)
        return scores

    model.compile(backend=Recorder(fallback=False, freeze=freeze))
    assert torch.equal(model.generate(**prompt, **settings, logits_processor=[count]), expected)
    assert misses[2] == misses[-1] > misses[1]


def test_a_compiled_wrapper_generates_with_the_original_model():
    wrapper, recorder = compiled(decoder("gpt2"))
    generate(wrapper, prompts(False))
    assert recorder.graphs == []


def test_a_token_ignores_only_what_its_mask_hides():
    attend = torch.nn.functional.scaled_dot_product_attention
    torch.manual_seed(0)
    query, (keys, values) = torch.randn(3, 4, 1, 32), torch.randn(2, 3, 4, 600, 32)
    mask = torch.arange(600) < torch.tensor([70, 0, 300]).view(3, 1, 1, 1)
    values[2, 1, 299] = torch.nan
    expected = attend(query, keys, values, mask)
    keys[0, :, 70:], values[0, :, 70:] = torch.inf, torch.nan
    function, recorder = compiled(lambda *arguments: attend(*arguments))
    torch.testing.assert_close(function(query, keys, values, mask), expected, equal_nan=True)
    assert recorder.runs == 1 and expected.isnan().any()


@pytest.mark.parametrize(("kind", "weights"), [("gpt2", "float32"), ("llama", "int8")])
def test_the_example(tmp_path, capsys, kind, weights):
    if weights == "int8":
        pytest.importorskip("torchao")
    tokenizers = pytest.importorskip("tokenizers")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{i}": i for i in range(WORDS)}))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="w1")
    tokenizer.save_pretrained(tmp_path)
    decoder(kind).save_pretrained(tmp_path)
    einjit.cache_clear()
    plain, ours = generate_text.main(
        ["w5 w6 w7", "--model", str(tmp_path), "--tokens", "5", "--weights", weights]
    )
    assert ours == plain and len(ours.split()) == 8
    assert "tokens a second" in capsys.readouterr().out
    assert einjit.cache_info().kernels > 0
