#pragma once

#include "graph/graph.h"

namespace boxkiln {

/// Gives the inputs these shapes, then folds, canonicalises and fuses. The ports keep their order and types.
/// Of the typed nodes only these remain: Conv and ConvTranspose (1-D ones made 2-D), Dense, MatMul, Pool,
/// Reduce, ArgReduce, Softmax, LayerNorm, Elementwise, Reshape, Transpose, Slice, Concat, Pad, Expand, Tile,
/// Gather, GatherElements, Resize, GridSample, TopK, BoundedNms, Quantize, Dequantize, Preprocess and
/// SelectBoxes.
Graph optimize(Graph graph, std::span<const Shape> input_shapes);

/// The first half of `optimize`: nothing is fused, so Pointwise stands where Elementwise will.
Graph simplify(Graph graph, std::span<const Shape> input_shapes);

/// Binds the inputs' shapes, folds constants (but not quantised weights) and takes composites apart, and
/// changes nothing else.
Graph decompose(Graph graph, std::span<const Shape> input_shapes);

}  // namespace boxkiln
