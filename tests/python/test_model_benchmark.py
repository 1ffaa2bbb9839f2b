"""The benchmark of whole models gives each contender the same work, and checks its result."""

import dataclasses

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from benchmarks.models import chart, decoding, parts, tables, work  # noqa: E402
from benchmarks.models.cases import Case  # noqa: E402
from benchmarks.models.resnet import ResNet  # noqa: E402
from einjit._bench.race import WRONG  # noqa: E402

TINY_RESNET = Case("image", lambda: ResNet((4,), classes=5), (2, 3, 16, 16))


class InThisProcess:
    def run(self, name, function, *arguments):
        return function(*arguments)


def run(part, contenders, folder):
    return parts.run_case(InThisProcess(), part, "tiny", TINY_RESNET, contenders, folder, budget=0)


def test_every_form_of_a_token_gives_the_logits_of_the_whole_text():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "vocab_size": 50}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(**sizes, **heads, initializer_range=0.5)
    model, prompt = transformers.LlamaForCausalLM(config).eval(), torch.randint(50, (1, 6))
    with torch.no_grad():
        expected = model(torch.cat([prompt, prompt[:, :1]], 1)).logits[:, -1:]
        static = decoding.with_static_cache(model, model, prompt)
        for step in [static, decoding.with_growing_cache(model, prompt)] * 2:
            torch.testing.assert_close(step(), expected)
        exported = decoding.ExportedStep(model, prompt)
        torch.testing.assert_close(exported(*exported.inputs)[0], expected)


def test_a_contender_whose_result_is_not_eagers_gets_no_time(tmp_path):
    def spoil_one(entry):
        other = Case("image", lambda: ResNet((6,), classes=5), TINY_RESNET.shape)
        case = other if entry.contender == "openvino" else entry.case
        return work.inference(dataclasses.replace(entry, contender="eager", case=case))

    part = dataclasses.replace(parts.PARTS["inference"], work=spoil_one)
    result = run(part, ["onnxruntime", "openvino"], tmp_path)
    assert list(result.seconds) == ["onnxruntime"]
    assert result.failures == {"openvino": WRONG}


def test_the_summary_compares_with_the_best_peer_on_each_model():
    results = {
        "a": parts.Result({"einjit": 1, "inductor": 8, "openvino": 4}, kind="text"),
        "b": parts.Result({"einjit": 2, "inductor": 2, "openvino": 4}, kind="decoder"),
        "c": parts.Result({"inductor": 2}, kind="text"),
    }
    rows = tables.summary({"inference": results}).splitlines()[2:]
    assert [[cell.strip() for cell in row.split("|")[2:-1]] for row in rows] == [
        ["2.00x", "1.00x", "4.00x", "2 of 3"],
        ["2.83x", "1.00x", "8.00x", "2 of 3"],
    ]


def test_the_chart_has_a_row_for_each_timed_case(tmp_path):
    pytest.importorskip("matplotlib")
    seconds = {"eager": 3, "einjit": 1}
    cases = [{"part": part, "name": "a<b", "seconds": seconds} for part in ("token", "memory")]
    chart.draw(cases, tmp_path / "chart.svg")
    assert (tmp_path / "chart.svg").read_text().count(">a&lt;b, one token<") == 1
