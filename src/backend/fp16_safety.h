#pragma once

#include "backend/kept_tensors.h"
#include "boxkiln/precision.h"
#include "graph/graph.h"

namespace boxkiln {

/// Why FP16 will not do, from the weakest reason to the strongest.
enum class Hazard { none, coordinates, sums, exponentials, constants, measured, pinned };

/// For a list: "exponentials".
std::string_view describe(Hazard hazard);
/// Whether FP16 holds a tensor with this largest magnitude well, with room for other pictures.
bool suits_half(float magnitude);

/// What a graph that has been through the passes must keep in FP32 when the rest is FP16.
class Fp16Safety {
 public:
  Fp16Safety(const Graph& graph, const KeptTensors& kept);

  /// Whether the value may overflow or vanish if it is stored as half, or was asked not to be.
  bool needs_fp32(ValueId value) const { return stored_[value] != Hazard::none; }
  /// How a node multiplies: tf32 has FP32's range, and fp32 its accuracy too.
  Precision math_of(const Node& node) const;
  /// Why the node's sums or results are FP32, if there is a reason to tell.
  Hazard hazard_of(const Node& node) const;

 private:
  bool holds_shares(ValueId value) const;
  Hazard result_of(const Node& node) const;
  void spread_back(const Node& node);
  void find_coordinates();

  const Graph& graph_;
  std::vector<int> producers_;
  std::vector<Hazard> stored_;
  /// Of the node that makes each value.
  std::vector<Hazard> computed_;
};

/// The names in `optimized` of the kept tensors of `graph`: one that the passes fused away passes its place
/// on to the tensors that were made of it.
KeptTensors after_passes(KeptTensors kept, const Graph& graph, const Graph& optimized);

}  // namespace boxkiln
