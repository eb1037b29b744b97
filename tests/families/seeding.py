"""Gives an untrained detector weights with which it finds many boxes, with distinct scores.

As initialised, a network's signal dies out and all its scores tie, so that nearly any engine would match it.
"""

import re
from dataclasses import dataclass

import torch

# Activations stay mostly in their linear part. Centred ones would double a rounding error every few layers.
ACTIVATION_MEAN = 1.5
# What a ResNet's block adds to its input is the smaller part, as after training.
BOTTLENECK_END = r"(bn3|layer\.2\.normalization)$"


@dataclass(frozen=True)
class Head:
    """The outputs wanted of the layers whose names match."""

    pattern: str
    spread: float
    # For all channels, or for each.
    mean: float | tuple[float, ...] = 0
    # For scores: how many logits are positive, in place of a mean.
    positives: int = 0
    # For a softmax: the channels of "no object", whose logit becomes 0.
    background: slice | None = None
    # Scaling up a faint signal scales up its rounding errors too.
    most_gain: float = float("inf")


def by_channel(layer, tensor):
    axis = -1 if isinstance(layer, torch.nn.Linear) else 1
    return tensor.movedim(axis, 0).flatten(1)


def fit_statistics(norm, inputs, ends_branch):
    values = by_channel(norm, inputs[0])
    norm.weight.uniform_(0.8, 1.2)
    norm.bias.normal_(0 if ends_branch else ACTIVATION_MEAN, 0.2)
    if ends_branch:
        norm.weight *= 0.3
    # A small map has too few pixels to speak for other pictures.
    if values.shape[1] < 64:
        norm.running_mean.fill_(values.mean())
        norm.running_var.fill_(values.var())
    else:
        norm.running_mean.copy_(values.mean(1))
        norm.running_var.copy_(values.var(1) + 0.2 * values.var(1).mean())


def fit_layer(layer, inputs, head):
    layer.weight.normal_(0, layer.weight[0].numel() ** -0.5)
    layer.bias.zero_()
    values = by_channel(layer, layer.forward(*inputs))
    centre = values.mean(1) if values.shape[1] >= 16 else torch.zeros(len(values))
    values = values - centre[:, None]
    if values.std() < 1e-3:
        return
    scale = min(head.spread / values.std(), head.most_gain)
    mean = -scale * values.flatten().topk(head.positives).values[-1] if head.positives else head.mean
    layer.weight *= scale
    layer.bias.copy_(torch.as_tensor(mean) - scale * centre)
    if head.background:
        layer.weight[head.background] = 0
        layer.bias[head.background] = 0


def seed(model, run, heads):
    """Draws and scales each layer when `run()` first reaches it."""
    hooks = {}

    def fit(name, module, inputs):
        hooks.pop(name).remove()
        if hasattr(module, "running_var"):
            return fit_statistics(module, inputs, re.search(BOTTLENECK_END, name))
        if module.bias is None:
            # One that is frozen, like the expectation of a distribution head, is not a weight.
            if module.weight.shape[0] > 1:
                module.weight.normal_(0, module.weight[0].numel() ** -0.5)
            return None
        usual = Head("", 1, ACTIVATION_MEAN if isinstance(module, torch.nn.Conv2d) else 0)
        return fit_layer(module, inputs, next((it for it in heads if re.search(it.pattern, name)), usual))

    for name, module in model.named_modules():
        if hasattr(module, "running_var") or isinstance(module, torch.nn.Conv2d | torch.nn.Linear):
            hooks[name] = module.register_forward_pre_hook(lambda *call, name=name: fit(name, *call))
    with torch.no_grad():
        run()
    for hook in hooks.values():
        hook.remove()
