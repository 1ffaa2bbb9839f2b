"""Random calls of NumPy's functions, with arguments for the parameters of their own signatures."""

import dataclasses
import inspect

import numpy as np
import scipy.special

from einjit._trace.rules import formulas

DTYPES = ["?", "i1", "u1", "i4", "i8", "f2", "f4", "f4", "f8", "f8", "c8", "c16"]
SIGNED = [name for name in DTYPES if name != "u1"]  # A negative float has no unsigned value.
SHAPES = [(), (3,), (3,), (2, 3), (2, 3), (3, 3), (3, 3), (1, 3), (2, 3, 3), (3, 1), (0, 3)]
UFUNCS = [
    ufunc
    for module in (np, scipy.special)
    for name, ufunc in sorted(vars(module).items())
    if isinstance(ufunc, np.ufunc) and name == ufunc.__name__
    if formulas.is_defined(name) or ufunc.signature and module is np  # noqa: RUF021
]
REDUCERS = [np.add, np.multiply, np.maximum, np.minimum, np.logical_and, np.logical_or]
NAMES = """sum nansum prod max min amax amin any all argmax argmin ptp count_nonzero trace mean
nanmean var std average where select clip round around nan_to_num isclose astype dot inner vdot
outer kron cross tensordot einsum cumsum cumprod nancumsum nancumprod sort"""
LINALG_NAMES = "trace matmul vecdot outer cross tensordot multi_dot norm vector_norm"
FUNCTIONS = [getattr(np, name) for name in NAMES.split()]
FUNCTIONS += [getattr(np, name) for name in dir(np) if name.startswith("cumulative_")]
FUNCTIONS += [ufunc.accumulate for ufunc in REDUCERS]
FUNCTIONS += [getattr(np.linalg, name) for name in LINALG_NAMES.split()]
BY_BLAS = (np.dot, np.inner, np.linalg.multi_dot)  # To it, zero times infinity may be zero.

AXES = [None, 0, 0, 1, -1, -1, 2, (0, 1), (), (0, 0), [0], True, np.int8(0)]
CHOICES = {
    **dict.fromkeys(["keepdims", "returned", "equal_nan", "subok", "copy"], (True, False)),
    **dict.fromkeys(["include_initial", "stable", "descending"], (True, False)),
    **dict.fromkeys(["axis1", "axis2", "axisa", "axisb", "axisc", "offset"], (0, 1, -1, 2)),
    **dict.fromkeys(["ddof", "correction"], (0, 1, 0.5, 9)),
    "axis": AXES,
    "axes": [
        0,
        1,
        2,
        ([0], [1]),
        (-1, 0),
        [(0, 1), (1, 0), (1, 0)],
        [0, 0],
        [0, 0, 0],
        [0, (1, 0), 0],
    ],
    "casting": ["no", "equiv", "safe", "same_kind", "unsafe", "unsafe", "unsafe", "any"],
    "decimals": [0, 1, -1, 2],
    "device": [None, "cpu", "gpu"],
    "dtype": [*DTYPES, None, float, np.float32],
    "initial": [None, 0, 2, -1, 2.5, np.float32(1), 300],
    "kind": [None, "stable", "heapsort", "bogus"],
    "optimize": [False],
    "ord": [None, 0, 1, -1, 2, 3, 0.5, np.inf, -np.inf, "fro", "nuc"],
    "order": ["K", "C", "F", "A", None, "X"],
}
OPERANDS = {"a", "b", "x", "x1", "x2", "y", "array", "condition", "default", "weights", "mean"}
OPERANDS |= {"a_min", "a_max", "min", "max", "rtol", "atol", "nan", "posinf", "neginf"}
UFUNC_KEYWORDS = ["out", "where", "casting", "order", "dtype", "subok", "signature"]


@dataclasses.dataclass(frozen=True)
class Argument:
    """Stands for the array at this place among the function's arguments."""

    place: int


class Call:
    """One call, as a function of `arrays`."""

    def __init__(self, function, rng):
        self.function, self._rng, self.arrays = function, rng, []
        self._shape = self._pick(SHAPES)
        self.args, self.keywords = [], {}
        parameters = parameters_of(function)
        optional = [p.name for p in parameters if p.default is not p.empty]
        if function is np.einsum:
            self.args.append(self._pick(["...,...->...", "ij,kj->ik", "i,...i", "ij,ij->"]))
            self.args += [self._array(), self._array()]
            if rng.random() < 0.3:
                self.args = [self._pick(["ij->ji", "ii", "...i->...", "..."]), self.args[1]]
        for name in sorted((p.name for p in parameters), key=lambda name: name == "out"):
            if name not in optional or function is np.where:
                self.args.append(self._value(name, is_first=not self.args))
            elif name == "out" and self._is_masked():
                self.keywords[name] = self._out()
            elif rng.random() < (0.8 if name in ("a_min", "a_max") else 2 / (len(optional) + 2)):
                self.keywords[name] = self._value(name)
        for parameter in parameters[len(self.args) :]:
            is_positional = parameter.kind is not parameter.KEYWORD_ONLY
            if not (is_positional and parameter.name in self.keywords and rng.random() < 0.7):
                break
            self.args.append(self.keywords.pop(parameter.name))

    def __call__(self, *arrays):
        def filled(value):
            if isinstance(value, list | tuple):
                return type(value)(map(filled, value))
            return arrays[value.place] if isinstance(value, Argument) else value

        keywords = {name: filled(value) for name, value in self.keywords.items()}
        return self.function(*filled(self.args), **keywords)

    def __repr__(self):
        return f"{self.function} of {self.args}, {self.keywords}, with {self.arrays}"

    def _is_masked(self):
        """Whether the result would have uninitialised elements without `out`."""
        is_elementwise = isinstance(self.function, np.ufunc) or self.function.__name__ in (
            "clip",
            "outer",
        )
        return is_elementwise and "where" in self.keywords

    def _pick(self, choices):
        return choices[self._rng.integers(len(choices))]

    def _array(self, shape=None, dtype=None):
        if shape is None:
            shape = self._shape if self._rng.random() < 0.75 else self._pick(SHAPES)
        dtype = np.dtype(dtype or self._pick(DTYPES))
        values = self._rng.choice([0, 0.5, 1, 1.25, 2, 3, -1.5, -2], shape)
        if dtype.kind == "c":
            values = values + 1j * self._rng.choice([0, 1, -4], shape)
        elif dtype.kind == "f" and self.function not in BY_BLAS and self._rng.random() < 0.2:
            values = np.where(values == 2, self._pick([np.nan, np.inf]), values)
        array = np.array(abs(values) if dtype.kind == "u" else values).astype(dtype)
        self.arrays.append(array[()] if self._rng.random() < 0.3 else array)
        return Argument(len(self.arrays) - 1)

    def _operand(self):
        if self._rng.random() < 0.75:
            return self._array()
        return self._pick(
            [2, 0.5, True, 300, np.int8(2), np.float32(3), [1, 0, 2], np.ones(3, "f2")]
        )

    def _out(self):
        """Usually of the result's shape, and often of its dtype."""
        try:
            with np.errstate(all="ignore"):
                result = self(*[x.copy() for x in self.arrays])
        except Exception:
            result = np.zeros(self._shape)
        results = result if isinstance(result, tuple) else [result]
        outs = [
            self._array(
                np.shape(x) if self._rng.random() < 0.85 else None,
                np.result_type(x) if self._rng.random() < 0.4 else self._pick(SIGNED),
            )
            for x in results
        ]
        return (
            (
                outs[0],
                self._pick(
                    [outs[-1] if len(outs) > 1 else None] + [None] * (not self._is_masked())
                ),
            )
            if self.function is np.divmod
            else outs[0]
        )

    def _value(self, name, is_first=False):
        if name in OPERANDS:
            is_bound = name in ("a_min", "a_max") and self._rng.random() < 0.25
            return self._array() if is_first else None if is_bound else self._operand()
        if name == "out":
            return self._out()
        if name == "where":
            masks = [True, False, [1, 0, 1], np.array([True, False, True]), self._array()]
            return self._pick(masks) if self._rng.random() < 0.4 else self._array(dtype="?")
        if name == "signature":
            ufunc = self.function if isinstance(self.function, np.ufunc) else np.add
            partial = tuple(self._pick([None, None, "f4", "f8", "i8"]) for _ in range(ufunc.nargs))
            loops = [x for x in ufunc.types if not set(x) & set("gGOmM")]
            return self._pick([partial, self._pick(loops)])
        if name in ("arrays", "condlist", "choicelist"):
            is_mask = name == "condlist" and self._rng.random() < 0.9
            return [self._array(dtype="?" * is_mask) for _ in range(self._pick([1, 2, 2, 2, 2, 3]))]
        return self._pick(CHOICES[name])


def parameters_of(function):
    """NumPy's, with the keywords that it passes on to a ufunc or to its C code spelled out."""
    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    if function in vars(scipy.special).values():  # With a mask, its loops write out of bounds.
        named = [p for p in named if p.name != "where"]
    more = {np.clip: UFUNC_KEYWORDS[1:-1], np.einsum: ["dtype", "order", "casting"]}
    if getattr(function, "__name__", "") == "outer" and hasattr(function, "__self__"):
        named, more = (
            [p.replace(name=p.name.lower()) for p in named],
            {function: UFUNC_KEYWORDS[:-1]},
        )
    if getattr(function, "__name__", "") == "reduce":
        more = {function: sorted({"keepdims", "initial", "where"} - {p.name for p in named})}
    keyword = inspect.Parameter.KEYWORD_ONLY
    return named + [inspect.Parameter(x, keyword, default=None) for x in more.get(function, ())]
