"""Two C++ types of one name link without complaint, and then run each other's inline code."""

import re
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = ["api", "core", "include", "jit", "ops", "python/bindings"]
DEFINITION = re.compile(r"(?:struct|class|enum class) (?:alignas\(\d+\) )?([\w:]+)[^;<]*\{")


def types_with_linkage(source):
    namespaces = []
    for line in source.read_text().splitlines():
        if opening := re.fullmatch(r"namespace ?([\w:]*) \{", line):
            namespaces.append(opening[1])
        elif line.startswith("}  // namespace"):
            namespaces.pop()
        elif (definition := DEFINITION.match(line)) and all(namespaces):
            yield "::".join([*namespaces, definition[1]])


def test_no_type_is_defined_twice():
    places = defaultdict(set)
    for folder in FOLDERS:
        for source in [*(ROOT / folder).rglob("*.h"), *(ROOT / folder).rglob("*.cpp")]:
            for name in types_with_linkage(source):
                places[name].add(str(source.relative_to(ROOT)))
    assert "einjit::jit::Nest" in places
    assert {name: files for name, files in places.items() if len(files) > 1} == {}
