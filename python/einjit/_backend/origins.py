"""Names the operator and the module that a node of an ATen graph comes from."""

import inspect
import re

from torch import fx

from einjit._torch_private import OpOverload

_KEY = re.compile(r"""\._modules\[['"](.*?)['"]\]|\[['"]?(\w+)['"]?\]""")
_ROOT = re.compile(r"""^[LG]\[['"]\w+['"]\](\[0\])?\.?""")


def operator_of(node: fx.Node) -> str:
    """A call with effects or writes is wrapped in one that takes its operator as an argument."""
    wrapped = (x for x in node.args if isinstance(x, OpOverload))
    operator = next(wrapped, node.target)
    return operator.__name__ if inspect.isfunction(operator) else str(operator)


def module_of(node: fx.Node) -> str:
    """As `named_modules` spells it. Empty outside any but the outermost."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    if not stack:
        return ""
    path, _ = next(reversed(stack.values()))
    return _KEY.sub(lambda key: f".{key[1] or key[2]}", _ROOT.sub("", path)).lstrip(".")


def origin_of(node: fx.Node) -> str:
    return f"{operator_of(node)} in {module_of(node)}".removesuffix(" in ")


def split_origin(origin: str) -> tuple[str, str]:
    """The operator and the module."""
    operator, _, module = origin.partition(" in ")
    return operator, module
