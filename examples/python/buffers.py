"""Runs a bare network as a PyCUDA script would, on a GPU or a CPU: buffers.py MODEL FOLDER..."""

import sys

import boxkiln
import numpy as np

name, *folders = sys.argv[1:]
model = boxkiln.find_data_file(name, folders)
engine = boxkiln.retry(lambda: boxkiln.Engine(model, batch=2))
for tensor in engine.inputs + engine.outputs:
    print(tensor.name, tensor.dtype, tensor.shape)

buffers = boxkiln.Buffers(engine)
context = boxkiln.Context(engine)
for batch in (2, 1):
    buffers.set_batch(batch)
    for host in buffers.inputs:
        np.copyto(host, np.random.default_rng(batch).random(host.shape), casting="unsafe")
    context.enqueue(buffers)
    # On a GPU the host is free here, until it needs the results.
    context.wait()
    for output, expected in zip(buffers.outputs, context.run(buffers.inputs), strict=True):
        np.testing.assert_array_equal(output, expected)
    print(f"batch {batch}: {[output.shape for output in buffers.outputs]} agree")
