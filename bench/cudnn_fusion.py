"""Rewrites a network to call cuDNN's fused convolution, residual and ReLU."""

import copy
import operator

import torch
from torch import Tensor, fx, nn


class FusedConv(nn.Module):
    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, data: Tensor, residual: Tensor | None = None) -> Tensor:
        conv = self.conv
        settings = (conv.bias, conv.stride, conv.padding, conv.dilation, conv.groups)
        if residual is None:
            return torch.cudnn_convolution_relu(data, conv.weight, *settings)
        return torch.cudnn_convolution_add_relu(data, conv.weight, residual, 1, *settings)


def with_cudnn_fusion(network: fx.GraphModule) -> fx.GraphModule | None:
    """Replaces convolution, residual and ReLU by cuDNN's fused call; None if there is no ReLU."""
    network = copy.deepcopy(network)

    def calls(node: fx.Node, kind: type) -> bool:
        return node.op == "call_module" and isinstance(network.get_submodule(node.target), kind)

    activations = [node for node in network.graph.nodes if calls(node, nn.ReLU)]
    for relu in activations:
        source = relu.args[0]
        conv, *residual = source.args if source.target is operator.add else (source,)
        network.add_submodule(f"fused_{conv.name}", FusedConv(network.get_submodule(conv.target)))
        with network.graph.inserting_before(relu):
            relu.replace_all_uses_with(
                network.graph.call_module(f"fused_{conv.name}", (conv.args[0], *residual))
            )
        for replaced in dict.fromkeys((relu, source, conv)):
            network.graph.erase_node(replaced)
    network.recompile()
    return network if activations else None
