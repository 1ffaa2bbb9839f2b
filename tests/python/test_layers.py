"""The C++ folders include one another in one direction, and planning reads no globals."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# Each includes only those before it.
LAYERS = [
    *("include", "core", "ops", "jit/runtime", "jit/target", "jit/ir", "jit/lower", "jit/order"),
    *("jit/kernel", "jit/portable", "jit/x64", "jit/onednn", "jit/lines", "jit/schedule"),
    *(
        "jit/loops",
        "jit/plan",
        "jit/compile",
        "jit/classes",
        "jit/tuning",
        "jit/freeze",
        "jit/engine",
    ),
    *("api", "python"),
]
SOURCES = sorted(
    path.relative_to(ROOT).as_posix()
    for top in {layer.split("/")[0] for layer in LAYERS}
    for path in (ROOT / top).rglob("*")
    if path.suffix in (".h", ".cpp")
)


def layer_of(path):
    (index,) = (i for i, layer in enumerate(LAYERS) if path.startswith((f"{layer}/", f"{layer}.")))
    return index


def test_includes_go_one_way():
    upward = [
        (source, header)
        for source in SOURCES
        for header in re.findall(r'#include "(?!einjit/)(.*)"', (ROOT / source).read_text())
        if layer_of(header) > layer_of(source)
    ]
    assert len(SOURCES) > 100
    assert upward == []


def test_only_the_host_target_reads_the_machine():
    allowed = ("jit/runtime/", "jit/target/target.cpp", "jit/tuning/store.", "jit/onednn/library.")
    readers = [
        source
        for source in SOURCES
        if source.startswith("jit/")
        and not source.startswith(allowed)
        and re.search(r"\b(cpu|config|num_threads)\(\)", (ROOT / source).read_text())
    ]
    assert readers == []


@pytest.mark.parametrize(
    "word", ["Term", "Step", "Operand", "Tile", "Region", "Sweep", "Candidate"]
)
def test_a_word_names_one_type(word):
    definition = rf"\b(struct|class|using) {word}( =| \{{| final| :)"
    places = [source for source in SOURCES if re.search(definition, (ROOT / source).read_text())]
    assert len(places) <= 1, places
