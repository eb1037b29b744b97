"""Shares a GPU, its tensors and a stream with PyTorch: beside_torch.py MODEL PHOTO [DEVICE]"""

import sys

import boxkiln
import numpy as np
import torch

model, photo = sys.argv[1:3]
device = torch.device(sys.argv[3] if len(sys.argv) > 3 else "cuda")
detector = boxkiln.Detector(model, device=str(device))
pixels = boxkiln.read_image(photo)
stream = torch.cuda.Stream(device) if device.type == "cuda" else None

with torch.cuda.stream(stream):
    # PyTorch mirrors the photo, and Boxkiln reads the result where it lies, once that work is done.
    mirrored = torch.from_numpy(pixels).to(device).flip(1)
    found = detector(mirrored, channel_order="rgb")
    np.testing.assert_allclose(found.boxes, detector(pixels[:, ::-1], channel_order="rgb").boxes, atol=0.01)
    print(f"{len(found)} objects in a tensor on {mirrored.device}: {', '.join(found.labels)}")

    # The bare network runs between PyTorch's kernels, on its tensors, with no wait for the host.
    engine = detector.engine
    context = boxkiln.Context(engine)
    inputs = [torch.rand(tensor.shape, device=device) for tensor in engine.inputs]
    outputs = [torch.empty(tensor.shape, device=device) for tensor in engine.outputs]
    context.enqueue(inputs, outputs, stream=stream)
    doubled = (2 * outputs[0]).cpu()
    context.wait()
    expected = context.run([tensor.cpu().numpy() for tensor in inputs])[0]

np.testing.assert_array_equal(doubled.numpy(), 2 * expected)
print(f"an output of {tuple(doubled.shape)} went on to PyTorch, and agrees")
