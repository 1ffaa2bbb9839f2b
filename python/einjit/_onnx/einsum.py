"""An einsum as MatMul, Gemm, Mul and ReduceSum, with as little data movement as its sizes allow.

It works on labels, not on einjit's primitive ops, since ONNX's MatMul takes any rank and
broadcasts: most of their reshapes are not needed here.
"""

import collections
import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

from einjit import _core
from einjit._onnx import arithmetic, layout
from einjit._onnx.builder import Builder, Extent, Tensor

Labels = tuple[int, ...]

# Unknown extents count as this when an order is chosen, or as 2 where that would overflow.
_GUESSED_EXTENT = 64
_MOST_AXES_GUESSED = 8
# A runtime transposes a weight once, as it loads the model.
_WEIGHT_DISCOUNT = 1e-3
# It can often fold an exchange of the last two axes into the product.
_LAST_AXES_DISCOUNT = 0.1


@dataclasses.dataclass(frozen=True)
class _Labelled:
    tensor: Tensor
    labels: Labels

    def extent(self, label: int) -> Extent:
        return self.tensor.shape[self.labels.index(label)]

    def axes(self, labels: Iterable[int]) -> list[int]:
        return [self.labels.index(label) for label in labels]


@dataclasses.dataclass(frozen=True)
class _Product:
    """One way to write a contraction: [batch, rows, summed] by [batch, summed, columns]."""

    left: _Labelled
    right: _Labelled
    batch: Labels
    rows: Labels
    summed: Labels
    columns: Labels

    @property
    def labels(self) -> Labels:
        return self.batch + self.rows + self.columns

    def flags(self) -> tuple[bool, bool]:
        """Which operands Gemm can take transposed as they lie."""
        if self.batch or not arithmetic.is_float(self.left.tensor.dtype):
            return False, False
        return (
            bool(self.rows) and self.left.labels == self.summed + self.rows,
            bool(self.columns) and self.right.labels == self.columns + self.summed,
        )

    def groups(self) -> tuple[list[Labels], list[Labels]]:
        """The labels that make up each axis of the two factors."""
        flip_left, flip_right = self.flags()
        batch = [(label,) for label in self.batch]
        left = [self.summed, self.rows] if flip_left else [self.rows, self.summed]
        right = [self.columns, self.summed] if flip_right else [self.summed, self.columns]
        if not (batch or flip_left or flip_right) and self.rows:
            left = [*((label,) for label in self.rows), self.summed]
        return batch + left, batch + right


def _among(labels: Iterable[int], wanted: Iterable[int]) -> Labels:
    chosen = set(wanted)
    return tuple(label for label in labels if label in chosen)


def _without(labels: Iterable[int], unwanted: Iterable[int]) -> Labels:
    dropped = set(unwanted)
    return tuple(label for label in labels if label not in dropped)


def _is_settled(extent: Extent) -> bool:
    """Whether broadcasting cannot change the extent."""
    return isinstance(extent, int) and extent != 1


def _broadcast_extent(extents: Iterable[Extent]) -> Extent:
    others = {extent for extent in extents if extent != 1}
    if len(others) <= 1:
        return others.pop() if others else 1
    return next(filter(_is_settled, others), None)


def _extents(operands: Sequence[_Labelled]) -> dict[int, Extent]:
    seen = collections.defaultdict(list)
    for operand in operands:
        for label, extent in zip(operand.labels, operand.tensor.shape, strict=True):
            seen[label].append(extent)
    return {label: _broadcast_extent(extents) for label, extents in seen.items()}


def _transpose_cost(x: _Labelled, order: Labels) -> float:
    """For each element of a matrix product's operand."""
    if x.labels == order:
        return 0
    if x.tensor.is_weight:
        return _WEIGHT_DISCOUNT
    return _LAST_AXES_DISCOUNT if x.labels[:-2] == order[:-2] else 1


class _Writer:
    def __init__(self, b: Builder, sizes: dict[int, int], output: Labels) -> None:
        self._b = b
        self._sizes = sizes
        self._output = output

    def without_repeats(self, x: _Labelled) -> _Labelled:
        for label, count in collections.Counter(x.labels).items():
            if count > 1:
                axes = [axis for axis, other in enumerate(x.labels) if other == label]
                tensor = layout.diagonal(self._b, x.tensor, axes, strict=True)
                x = _Labelled(tensor, (label, *_without(x.labels, [label])))
        return x

    def squeezed(self, x: _Labelled, labels: Labels) -> _Labelled:
        tensor = layout.squeeze(self._b, x.tensor, x.axes(labels))
        return _Labelled(tensor, _without(x.labels, labels))

    def summed_to(self, x: _Labelled, needed: Iterable[int]) -> _Labelled:
        labels = _among(x.labels, needed)
        axes = x.axes(_without(x.labels, labels))
        return _Labelled(arithmetic.reduce(self._b, "ReduceSum", x.tensor, axes), labels)

    def arranged(self, x: _Labelled, groups: Sequence[Labels]) -> Tensor:
        """`x` with one axis for each group of labels."""
        tensor = layout.transpose(self._b, x.tensor, x.axes(itertools.chain(*groups)))
        return layout.merge(self._b, tensor, list(map(len, groups))) if groups else tensor

    def multiply(self, x: _Labelled, y: _Labelled, is_last: bool) -> _Labelled:
        x, y = sorted((x, y), key=lambda operand: -self._size(operand.labels))
        labels = x.labels + _without(y.labels, x.labels)
        if is_last and len(labels) > len(x.labels):
            labels = _among(self._output, labels) + _without(labels, self._output)
        factors = [
            self.arranged(z, [_among([label], z.labels) for label in labels]) for z in (x, y)
        ]
        extents = _extents([x, y])
        return _Labelled(self._b.op("Mul", *factors).shaped(map(extents.get, labels)), labels)

    def contract(self, x: _Labelled, y: _Labelled, summed: Labels, is_last: bool) -> _Labelled:
        x, y = self._stretched(x, y, summed), self._stretched(y, x, summed)
        product = min(self._products(x, y, summed), key=lambda way: self._cost(way, is_last))
        left_groups, right_groups = product.groups()
        left = self.arranged(product.left, left_groups)
        right = self.arranged(product.right, right_groups)
        flip_left, flip_right = product.flags()
        if flip_left or flip_right:
            result = self._b.op("Gemm", left, right, transA=int(flip_left), transB=int(flip_right))
            groups = [product.rows, product.columns]
        else:
            result = self._b.op("MatMul", left, right)
            groups = [*left_groups[:-1], product.columns]
        return _Labelled(self._split(result, groups, product), product.labels)

    def _size(self, labels: Labels) -> int:
        return math.prod(self._sizes[label] for label in labels)

    def _stretched(self, x: _Labelled, other: _Labelled, summed: Labels) -> _Labelled:
        """`x`, broadcast on the summed axes, which a matrix product would not do itself."""
        doubtful = [
            label
            for label in summed
            if not _is_settled(x.extent(label))
            and (x.extent(label) is None or x.extent(label) != other.extent(label))
        ]
        if not doubtful:
            return x
        b = self._b
        target = [
            layout.extent_of(b, other.tensor, other.labels.index(label))
            if label in doubtful
            else b.constant([1])
            for label in x.labels
        ]
        both = _extents([x, other])
        shape = [both[label] if label in doubtful else x.extent(label) for label in x.labels]
        return _Labelled(layout.expand(b, x.tensor, layout.join(b, target), shape), x.labels)

    def _products(self, x: _Labelled, y: _Labelled, summed: Labels) -> Iterator[_Product]:
        batch = _without(_among(x.labels, y.labels), summed)
        as_output = self._output + _without(self._sizes, self._output)
        for left, right in ((x, y), (y, x)):
            rows, columns = _without(left.labels, right.labels), _without(right.labels, left.labels)
            choices = [
                dict.fromkeys(_among(order, labels) for order in orders)
                for labels, orders in (
                    (batch, (left.labels, right.labels, as_output)),
                    (rows, (rows, as_output)),
                    (summed, (left.labels, right.labels)),
                    (columns, (columns, as_output)),
                )
            ]
            yield from (_Product(left, right, *labels) for labels in itertools.product(*choices))

    def _cost(self, product: _Product, is_last: bool) -> float:
        """The elements that are transposed."""
        cost = 0.0
        for x, groups in zip((product.left, product.right), product.groups(), strict=True):
            cost += self._size(x.labels) * _transpose_cost(x, tuple(itertools.chain(*groups)))
        if is_last and product.labels != self._output:
            cost += self._size(product.labels)
        return cost

    def _split(self, result: Tensor, groups: Sequence[Labels], product: _Product) -> Tensor:
        """Gives each label of `groups` its own axis again."""
        b = self._b
        extents = _extents([product.left, product.right])
        result = result.shaped(extents[group[0]] if len(group) == 1 else None for group in groups)
        if max(map(len, groups)) <= 1:
            return layout.squeeze(b, result, [i for i, group in enumerate(groups) if not group])
        target = [layout.extent_of(b, result, axis) for axis in range(len(product.batch))]
        for x, labels in ((product.left, product.rows), (product.right, product.columns)):
            target += [layout.extent_of(b, x.tensor, axis) for axis in x.axes(labels)]
        shape = [extents[label] for label in product.labels]
        return layout.reshape(b, result, layout.join(b, target), shape)


def _guess_sizes(operands: Sequence[_Labelled], output: Labels) -> dict[int, int]:
    most_axes = max(len(output), *(len(x.labels) for x in operands))
    guess = _GUESSED_EXTENT if most_axes <= _MOST_AXES_GUESSED else 2
    return {
        label: max(extent, 1) if isinstance(extent, int) else guess
        for label, extent in _extents(operands).items()
    }


def _order(equation: str, operands: Sequence[_Labelled], sizes: dict[int, int]) -> list[list[int]]:
    if len(operands) <= 2:
        return [list(range(len(operands)))]
    shapes = [[1 if x.extent(label) == 1 else sizes[label] for label in x.labels] for x in operands]
    return _core.contraction_path(equation, shapes)


def _prepared(writer: _Writer, operands: Sequence[_Labelled]) -> list[_Labelled]:
    """The operands without diagonals, and without the axes that are known to broadcast."""
    operands = list(map(writer.without_repeats, operands))
    extents = _extents(operands)
    return [
        writer.squeezed(x, tuple(i for i in x.labels if x.extent(i) == 1 and extents[i] != 1))
        for x in operands
    ]


def einsum(b: Builder, equation: str, tensors: Sequence[Tensor], use_matmul: bool = True) -> Tensor:
    """The einsum of tensors of one dtype, which must be one that runtimes multiply."""
    known = [[e if isinstance(e, int) else None for e in x.shape] for x in tensors]
    _core.einsum_shape(equation, known)  # Raises for sizes that do not fit.
    terms, result_labels = _core.bind_equation(equation, [x.ndim for x in tensors])
    output = tuple(result_labels)
    operands = [_Labelled(x, tuple(term)) for x, term in zip(tensors, terms, strict=True)]
    sizes = _guess_sizes(operands, output)
    writer = _Writer(b, sizes, output)
    waiting = dict(enumerate(_prepared(writer, operands)))

    for number, step in enumerate(_order(equation, operands, sizes), len(operands)):
        x = waiting.pop(step[0])
        for y in map(waiting.pop, step[1:]):
            needed = set(output).union(*(z.labels for z in waiting.values()))
            x, y = (
                writer.summed_to(x, {*needed, *y.labels}),
                writer.summed_to(y, {*needed, *x.labels}),
            )
            summed = _without(_among(x.labels, y.labels), needed)
            if summed and use_matmul:
                x = writer.contract(x, y, summed, is_last=not waiting)
            else:
                x = writer.summed_to(writer.multiply(x, y, is_last=not waiting), needed)
        waiting[number] = x
    (last,) = waiting.values()
    return writer.arranged(writer.summed_to(last, output), [(label,) for label in output])
