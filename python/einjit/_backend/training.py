"""Divides the joint graph of a training step into its forward and its backward pass."""

from typing import Any

import torch
from torch import fx

from einjit._backend.cuts import mark_cuts
from einjit._backend.editing import Editor, items_of, replace
from einjit._backend.foreach import unroll_foreach
from einjit._backend.lowerings.window_gradients import max_pool_backward
from einjit._backend.recomputation import recompute_cheap_values
from einjit._backend.seeds import seed_random_operators
from einjit._backend.table import aten
from einjit._torch_private import default_partition


def split_passes(joint: fx.GraphModule, *args: Any, **keywords: Any) -> tuple[fx.GraphModule, ...]:
    """PyTorch saves what the backward pass reads, so the graph is first made to read less."""
    graph = joint.graph
    seed_random_operators(graph)
    unroll_foreach(graph)
    for target, rewrite in _REWRITES.items():
        for node in graph.find_nodes(op="call_function", target=target):
            rewrite(node)
    recompute_cheap_values(graph, keywords["num_fwd_outputs"])
    forward, backward = default_partition(joint, *args, **keywords)
    mark_cuts(backward.graph)
    return forward, backward


def _statistics(norm: fx.Node) -> tuple[fx.Node, ...]:
    """The result, mean and inverse deviation, if the first follows accurately from the others."""
    items, examples = items_of(norm), norm.meta["val"]
    is_wide = examples[1].dtype in (torch.float32, torch.float64)
    if examples[0].device.type != "cpu" or not is_wide or not {0, 1, 2} <= items.keys():
        return ()
    for place in (0, 1, 2):  # The statistics come to stand before the result.
        norm.append(items[place])
    return items[0], items[1], items[2]


def _finish(editor: Editor, old: fx.Node, new: fx.Node, bias: fx.Node | None) -> None:
    if bias is not None:
        new = editor.call(aten.add.Tensor, new, bias)
    example = old.meta["val"]
    replace(old, editor.add(example, aten._to_copy.default, (new,), {"dtype": example.dtype}))


def _split_layer_norm(norm: fx.Node) -> None:
    """With the statistics saved, the rest is pointwise and so cheap to do again."""
    if statistics := _statistics(norm):
        result, mean, inverse = statistics
        x, _, weight, bias, _ = norm.args
        editor = Editor(norm, result)
        y = editor.call(aten.mul.Tensor, editor.call(aten.sub.Tensor, x, mean), inverse)
        _finish(
            editor, result, y if weight is None else editor.call(aten.mul.Tensor, y, weight), bias
        )


def _split_batch_norm(norm: fx.Node) -> None:
    x, weight, bias, _, _, training, *_ = norm.args
    if training and (statistics := _statistics(norm)):
        result, mean, scale = statistics
        editor = Editor(norm, result)

        def per_channel(vector: fx.Node) -> fx.Node:
            return editor.call(aten.view.default, vector, [-1] + [1] * (x.meta["val"].ndim - 2))

        if weight is not None:
            scale = editor.call(aten.mul.Tensor, scale, weight)
        centred = editor.call(aten.sub.Tensor, x, per_channel(mean))
        y = editor.call(aten.mul.Tensor, centred, per_channel(scale))
        _finish(editor, result, y, bias and per_channel(bias))


def _drop_running_statistics(gradient: fx.Node) -> None:
    if gradient.args[7]:  # In training.
        gradient.update_arg(3, None)
        gradient.update_arg(4, None)


def _drop_indices(gradient: fx.Node) -> None:
    """Unless someone else made them."""
    _, x, *_, indices = gradient.args
    pooling = next(iter(indices.all_input_nodes), indices)
    is_ours = pooling.target is aten.max_pool2d_with_indices.default and pooling.args[0] is x
    if is_ours and x.meta["val"].device.type == "cpu":
        gradient.target, gradient.args = max_pool_backward, gradient.args[:-1]
        if not indices.users:
            gradient.graph.erase_node(indices)


def _drop_offsets(scatter: fx.Node) -> None:
    """In the gradient of `as_strided`, as of a pooled image, the storage is new and starts at 0."""
    if getattr(scatter.args[0], "target", None) is not aten.new_zeros.default:
        return
    views = [user for user in scatter.users if user.target is aten.as_strided.default]
    for node, place in [(scatter, 4), *((view, 3) for view in views)]:
        if node.args[place:] == (0,):
            node.args = node.args[:place]


_REWRITES = {
    aten.as_strided_scatter.default: _drop_offsets,
    aten.native_layer_norm.default: _split_layer_norm,
    aten._native_batch_norm_legit_functional.default: _split_batch_norm,
    aten.native_batch_norm_backward.default: _drop_running_statistics,
    aten.max_pool2d_with_indices_backward.default: _drop_indices,
}
