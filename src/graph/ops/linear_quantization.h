#pragma once

#include "graph/graph.h"

// Quantisation as models hold it. The passes turn it into Quantize, Dequantize and 8-bit layers.
namespace boxkiln {

/// real = (level - zero) * step, with one step and zero for the whole tensor or for each position on `axis`.
struct LinearScale {
  std::vector<float> steps;
  Shape zeros;  ///< One for each step.
  std::int64_t axis = 1;

  void fields(FieldVisitor& visit);
  /// The shape under which the lists broadcast to `data`. Throws if they do not fit it.
  Shape shape_for(const Shape& data) const;
  bool has_one_zero() const;
};

/// From float32 to the nearest int8 or uint8 levels.
struct QuantizeLinear final : Op {
  BOXKILN_OP(QuantizeLinear);
  void fields(FieldVisitor& visit) override;

  LinearScale scale;
  DataType element = DataType::uint8;
};

/// From int8, uint8 or int32 levels to float32.
struct DequantizeLinear final : Op {
  BOXKILN_OP(DequantizeLinear);
  void fields(FieldVisitor& visit) override;

  LinearScale scale;
};

/// Whether a graph, as imported, was quantised elsewhere. Quantised weights alone do not count.
bool carries_scales(const Graph& graph);

}  // namespace boxkiln
