"""The native half of einjit. A dtype is its NumPy name; a value is its node's index."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, final

from numpy.typing import DTypeLike, NDArray

_Extent: TypeAlias = int | str | None
_Capsule: TypeAlias = object
_Planned: TypeAlias = NDArray[Any] | ValueInfo | _Capsule

version: str

@final
class ValueInfo:
    """What is known of a value before it is computed. `None` is an unknown extent or element."""

    def __init__(self, dtype: str, shape: Sequence[int | None]) -> None: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> tuple[int | None, ...]: ...
    @property
    def elements(self) -> list[int | None] | None: ...

@final
class Op:
    """`einjit.ops` converts: `op._native()` and `ops._from_native(op)`."""

    def __init__(self, name: str, attributes: dict[str, Any]) -> None: ...
    @staticmethod
    def constant(value: NDArray[Any], dtype: str) -> Op: ...
    @property
    def name(self) -> str: ...
    def decomposition(self, inputs: Sequence[ValueInfo]) -> Graph | None:
        """The op, or its mode, in other ops, if it has no form of its own on these inputs."""
    def custom_backward(self) -> Graph | None: ...
    def attributes(self) -> dict[str, Any]:
        """A bfloat16 constant's `value` comes as float32; its `dtype` says what it is."""

def op_names() -> list[str]: ...
def mode_arities() -> dict[str, int]: ...

@final
class Graph:
    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> str: ...
    @property
    def equation(self) -> str:
        """The canonical spelling when the whole graph is one einsum, else empty."""
    @property
    def inputs(self) -> list[int]: ...
    @property
    def outputs(self) -> list[int]: ...
    @property
    def output_has_grad(self) -> list[bool]: ...
    @property
    def address(self) -> int:
        """Equal for two handles on one graph."""
    def shape_inputs(self) -> list[int]: ...
    def splits_einsums(self) -> bool: ...
    def nodes(self) -> list[tuple[Op, list[int], str]]:
        """Each value's op, arguments and origin, inputs and constants included."""
    def infer(self, inputs: Sequence[ValueInfo]) -> list[ValueInfo]: ...
    def simplify(self) -> Graph: ...
    def expand_einsums(self, inputs: Sequence[ValueInfo]) -> Graph: ...
    def with_custom_grad(self, backward: Graph) -> Graph: ...
    def vjp(
        self, inputs: Sequence[ValueInfo], wanted: Sequence[int], outputs: Sequence[int]
    ) -> Graph: ...
    def jvp(self, inputs: Sequence[ValueInfo], moved: Sequence[int]) -> Graph: ...
    def batched(self, inputs: Sequence[ValueInfo], mapped: Sequence[bool], size: int) -> Graph:
        """The `mapped` inputs and all outputs gain a first axis. `inputs` describes one item."""
    def with_relative_sizes(self, inputs: Sequence[ValueInfo]) -> Graph:
        """The same for these inputs, with sizes from shapes in place of constants."""
    def rolled(self, inputs: Sequence[ValueInfo], least_nodes: int, /) -> Graph | None:
        """With a Repeat for each loop that has left so many nodes, if there is any."""
    def calls_numpy(self) -> bool: ...
    @property
    def nbytes(self) -> int: ...
    def interned(self) -> Graph:
        """The cached graph that equals this one, so that the two share their plans."""
    def serialize(self) -> bytes: ...
    @staticmethod
    def deserialize(data: bytes) -> Graph: ...

@final
class GraphBuilder:
    """Builds a graph node by node. A node whose arguments are all known is inferred at once."""

    def __init__(self, name: str, dtype: str) -> None: ...
    def add_input(
        self, info: ValueInfo | None = None, *, cast: str | None = None, ndim: int | None = None
    ) -> int: ...
    def add(self, op: Op, arguments: Sequence[int], origin: str = "") -> int: ...
    def record(self, op: Op, arguments: Sequence[int], origin: str, /) -> tuple[int, str, Any]:
        """As `add`, and also gives the dtype and the shape."""
    def add_number(self, number: float, dtype: str, /) -> int: ...
    def are_computed_alike(self, first: int, second: int, /) -> bool: ...
    def inline(self, callee: Graph, arguments: Sequence[int]) -> list[int]: ...
    def add_einsum(
        self,
        equation: str,
        ndims: Sequence[int],
        operands: Sequence[int],
        strategy: str = "matmul",
        path: Sequence[Sequence[int]] | None = None,
    ) -> int:
        """Adds an einsum's primitive ops, along a path in `contraction_path`'s form."""
    def info(self, value: int) -> ValueInfo | None: ...
    def finish(self, outputs: Sequence[int], has_grad: Sequence[bool] | None = None) -> Graph:
        """The graph so far. The builder may go on."""

@final
class BufferReport:
    name: str
    labels: str
    shape: list[int]

@final
class StepReport:
    kind: str
    backend: str
    formula: str
    sizes: str
    kernel: str
    origin: str
    inputs: list[BufferReport]
    outputs: list[BufferReport]
    flops: float
    bytes: float
    estimated_seconds: float
    work_seconds: float
    serial_seconds: float
    parts: list[StepReport]

@final
class Plan:
    flops: float
    naive_flops: float
    estimated_seconds: float
    peak_bytes: int
    cached_bytes: int
    outputs: list[ValueInfo]
    def steps(self) -> list[StepReport]: ...
    def profile(self, operands: tuple[_Planned, ...]) -> list[float]: ...

@final
class TensorFunction:
    """A graph that runs on PyTorch's tensors and Python's numbers, and keeps its own plans."""

    def __init__(
        self,
        graph: Graph,
        gopt_level: int,
        written: Sequence[int],
        orders: Sequence[Sequence[int] | None],
        tensor_type: type,
        allocate: Callable[[tuple[int, ...], tuple[int, ...], str], Any],
        allows_winograd: bool,
        varying_axes: Sequence[int] = (),
    ) -> None:
        """The first outputs go into the `written` inputs. `orders` has the others' axes, outermost
        first, or None for any order. `allocate` makes a small tensor from shape, strides and dtype.
        """
    def run(self, arguments: tuple[Any, ...], threads: int, /) -> tuple[Any, ...]:
        """The outputs that are not written into inputs."""
    def plan(self, arguments: tuple[Any, ...], threads: int, /) -> Plan: ...
    @property
    def runs(self) -> int: ...
    @property
    def compilations(self) -> int: ...
    @property
    def held_bytes(self) -> int: ...

@final
class TensorWatch:
    """Notes which tensors are at some places among the arguments, and their addresses and versions.

    It holds no reference to them, so it must not be asked once one of them has died.
    """

    def __init__(
        self, arguments: tuple[Any, ...], places: Sequence[int], tensor_type: type
    ) -> None: ...
    def sees_no_change(self, arguments: tuple[Any, ...], /) -> bool: ...

def plan_for_target(
    graph: Graph,
    operands: tuple[_Planned, ...],
    target: str | None,
    cores: int,
    costs: dict[str, float],
    avx2: bool,
) -> Plan:
    """Plans outside the cache: for a named target or this machine, with some costs replaced."""

def freeze(
    graph: Graph, inputs: Sequence[ValueInfo], frozen: Sequence[int]
) -> tuple[Graph, list[int], list[tuple[Graph, list[int]]]]:
    """The main graph, the inputs that it keeps, and recipes with their inputs.

    The main graph takes the kept inputs, and then the result of each recipe.
    """

def host_costs() -> tuple[str, dict[str, float]]:
    """This machine's column of the cost table: its name and its figures."""

def einsum(
    subscripts: Any,
    /,
    *operands: Any,
    out: Any = None,
    dtype: DTypeLike | None = None,
    order: str | None = "K",
    casting: str = "safe",
    optimize: Any = True,
    gopt_level: int | None = 2,
    precision: str = "default",
    memory_limit: int | None = None,
) -> Any: ...
def einsum_as_numpy(*args: Any, **keywords: Any) -> Any:
    """einsum with the defaults and the kinds of result of `numpy.einsum`."""

def einsum_path(
    subscripts: Any, /, *operands: Any, optimize: Any = True
) -> tuple[list[Any], str]: ...
def einsum_dlpack(subscripts: str, /, *operands: _Capsule, **keywords: Any) -> _Capsule:
    """einsum from DLPack capsules to a capsule, which is never a view, on PyTorch's threads."""

def run(
    graph: Graph, operands: Sequence[Any], gopt_level: int | None, written: Sequence[int] = (), /
) -> Any:
    """A tuple of arrays, or NotImplemented unless all operands are plain NumPy arrays.

    A level of None runs the interpreter. The first outputs go to the operands at `written`, which
    must be writable and overlap no other, and stand as None. If they cannot, it gives None.
    """

def run_dlpack(
    graph: Graph,
    operands: Sequence[_Capsule],
    gopt_level: int | None,
    written: Sequence[int] = (),
    /,
) -> Any:
    """`run` from DLPack capsules to capsules, on PyTorch's threads."""

def call_natively(jitted_class: type, /) -> None:
    """Makes calls of its instances try their `_warm_calls` before `__call__`."""

def run_and_keep_warm(
    warm_calls: tuple[int, list[Any]],
    replay: tuple[Any, ...],
    args: tuple[Any, ...],
    keywords: dict[str, Any],
    /,
) -> tuple[Any] | None:
    """The call's result, or None if it has to be made through Python."""

def fits_storage(tensor: _Capsule, offset: int, storage_bytes: int, /) -> bool:
    """Whether each element is in a storage of the CPU's, which starts `offset` items earlier."""

def set_fallbacks(
    einsum: Callable[..., Any],
    einsum_as_numpy: Callable[..., Any],
    shape_of: Callable[[Any], tuple[int, ...]],
    path_by: Callable[[Any, tuple[Any, ...]], Any],
    /,
) -> None:
    """Gives the functions that serve operands other than plain arrays, and optimisers."""

def set_step_function(run: Callable[[str, str, tuple[Any, ...]], Any], /) -> None:
    """Gives the function that runs an External op."""

LocalArray: type
PromotedArray: type

def retype(array: Any, kind: type, /) -> None:
    """Changes the type of a plain or a local array, to ndarray or one of those two."""

def plan_graph(
    graph: Graph,
    operands: tuple[_Planned, ...],
    gopt_level: int,
    precision: str = "default",
    memory_limit: int | None = None,
    written: Sequence[int] = (),
) -> Plan: ...
def plan_einsum(subscripts: str, /, *operands: _Planned, **keywords: Any) -> Plan: ...
def einsum_graph(
    equation: str, ndims: Sequence[int] | None, dtype: str, strategy: str
) -> Graph: ...
def bind_equation(equation: str, ndims: Sequence[int] | None) -> tuple[list[list[int]], list[int]]:
    """The operands' and the output's labels, numbered from 0, with ellipses expanded."""

def label_extents(equation: str, shapes: Sequence[Sequence[int]]) -> list[int]:
    """The extent of each of `bind_equation`'s labels. Raises as einsum does."""

def contraction_path(
    equation: str, shapes: Sequence[Sequence[int]], dtype: str = "float64"
) -> list[list[int]]:
    """The order for these sizes. Each step's result takes the next operand number."""

def einsum_shape(equation: str, shapes: Sequence[Sequence[_Extent]]) -> list[_Extent]: ...
def normalize(equation: str, ndims: Sequence[int] | None, short: bool) -> str: ...
def has_dtype(descr: object) -> bool:
    """Whether the engine computes in this `numpy.dtype`."""

def promote(dtypes: Sequence[str]) -> str: ...
def format_bytes(count: float) -> str: ...
def cache_info() -> dict[str, int]: ...
def cache_clear() -> None: ...
def get_num_threads() -> int: ...
def set_num_threads(count: int) -> None: ...
def configuration() -> dict[str, Any]: ...
def exchange_thread_limit(count: int) -> int:
    """Caps the threads of this thread's calls, or lifts the cap with 0. Gives the previous one."""
