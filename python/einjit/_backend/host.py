"""The Python code around the compiled parts: it calls them, and whatever stays in PyTorch."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch import fx

from einjit._backend.values import SYMBOLIC, Unsupported
from einjit._torch_private import SYMPY_INTERP, PythonPrinter, has_symbolic_layout


def _no_part() -> tuple[()]:
    return ()


class HostGraph:
    """An FX graph with one open part. A node goes before that part's call unless it is late."""

    def __init__(self) -> None:
        self.graph = fx.Graph()
        self._sources: dict[Any, Callable[[], fx.Node]] = {}
        self._numbers: dict[Any, fx.Node] = {}
        # The caller's list is emptied, so that each tensor can go after its last use.
        self._arguments = self.graph.placeholder("arguments")
        self._clearing = self.graph.call_method("clear", (self._arguments,))
        self.open_part()

    def open_part(self) -> None:
        self.call = self.graph.call_function(_no_part)
        self._late = {self.call}
        self.has_late_effect = False
        self.part_writes = False

    def is_late(self, node: fx.Node) -> bool:
        return node in self._late

    @property
    def has_late_work(self) -> bool:
        return len(self._late) > 1

    def argument(self, place: int) -> fx.Node:
        with self.graph.inserting_before(self._clearing):
            return self.graph.call_function(operator.getitem, (self._arguments, place))

    def add(
        self,
        target: Any,
        args: Sequence[Any] = (),
        keywords: Mapping[str, Any] | None = None,
        *,
        kind: str = "call_function",
        in_order: bool = False,
    ) -> fx.Node:
        """Nodes that are `in_order` keep their order among themselves, and with writes."""
        node = self.graph.create_node(kind, target, tuple(args), dict(keywords or {}))
        must_wait = in_order and (self.has_late_effect or self.part_writes)
        if must_wait or not self._late.isdisjoint(node.all_input_nodes):
            self._late.add(node)
            self.has_late_effect |= in_order
        else:
            self.call.prepend(node)
        return node

    def wait_for_part(self) -> None:
        """Makes the next node in order late."""
        self.has_late_effect = True

    def note_numbers(self, example: Any, source: Callable[[], fx.Node]) -> None:
        """Remembers where the symbolic numbers in a value can be read."""

        def reading(function: Any, *args: Any) -> Callable[[], fx.Node]:
            return functools.cache(lambda: self.add(function, (source(), *args)))

        if isinstance(example, SYMBOLIC):
            self._sources.setdefault(example.node.expr, source)
        elif isinstance(example, tuple | list):
            for place, item in enumerate(example):
                self.note_numbers(item, reading(operator.getitem, place))
        elif isinstance(example, torch.Tensor) and has_symbolic_layout(example):
            for dim, extent in enumerate(example.shape):
                self.note_numbers(extent, reading(torch.Tensor.size, dim))
            if example.layout == torch.strided:
                for dim, stride in enumerate(example.stride()):
                    self.note_numbers(stride, reading(torch.Tensor.stride, dim))
                self.note_numbers(example.storage_offset(), reading(torch.Tensor.storage_offset))

    def number(self, expr: Any) -> fx.Node:
        """The node that computes a symbolic expression."""
        if expr not in self._numbers:
            self._numbers[expr] = self._computed(expr)
        return self._numbers[expr]

    def numbers(self, values: Sequence[Any]) -> list[Any]:
        return [self.number(x.node.expr) if isinstance(x, SYMBOLIC) else x for x in values]

    def _computed(self, expr: Any) -> fx.Node:
        symbols = sorted(expr.free_symbols, key=str)
        if not expr.is_Symbol and all(symbol in self._sources for symbol in symbols):
            function = sympy.lambdify(symbols, expr, [SYMPY_INTERP], PythonPrinter())
            function.__module__ = __name__  # FX names what it calls.
            return self.add(function, [self.number(symbol) for symbol in symbols])
        if expr not in self._sources:
            raise Unsupported(f"no input gives the size {expr}")
        return self._sources[expr]()

    def finish(self, outputs: Any, root: fx.GraphModule) -> Callable[[list[Any]], Any]:
        """`root` has the attributes that the nodes read."""
        self.graph.output(outputs)
        for unused in self.graph.find_nodes(op="call_function", target=_no_part):
            self.graph.erase_node(unused)
        function: Callable[[list[Any]], Any] = fx.GraphModule(root, self.graph).forward
        return function
