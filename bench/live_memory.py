"""The device memory that a network needs in FP16, worked out from its PyTorch graph alone."""

import copy

import torch
from torch import fx, nn
from torch.fx.passes.shape_prop import ShapeProp

LAYERS = (nn.Conv2d, nn.Linear, nn.MaxPool2d, nn.AdaptiveAvgPool2d, nn.Upsample)


def weight_bytes(module: nn.Module) -> int:
    return 2 * sum(weights.numel() for weights in module.parameters())


def largest_live_bytes(module: fx.GraphModule, shape: torch.Size) -> int:
    """The FP32 input, layers and concatenations make tensors. All else works in its newest operand."""
    module = copy.deepcopy(module).to("meta")
    ShapeProp(module).propagate(torch.empty(shape, device="meta"))
    makers: dict[fx.Node, int] = {}
    sizes: dict[int, int] = {}
    last_uses: dict[int, int] = {}
    for step, node in enumerate(module.graph.nodes):
        operands = [makers[operand] for operand in node.all_input_nodes if operand in makers]
        last_uses |= dict.fromkeys(operands, step)
        is_layer = node.op == "call_module" and isinstance(module.get_submodule(node.target), LAYERS)
        if is_layer or node.op == "placeholder" or node.target is torch.cat:
            makers[node], last_uses[step] = step, step
            sizes[step] = node.meta["tensor_meta"].shape.numel() * (4 if node.op == "placeholder" else 2)
        elif operands and "tensor_meta" in node.meta:
            makers[node] = max(operands)
    return max(sum(size for made, size in sizes.items() if made <= step <= last_uses[made]) for step in sizes)
