#pragma once

#include "graph/graph.h"

namespace boxkiln {

/// Ends the message of any error about NaN or infinity.
inline constexpr std::string_view kFaultAdvice =
    "in fp16 that is an overflow, which --calibrate DIR, --keep-fp32 LAYER or --precision fp32 cures "
    "(`boxkiln verify --layers` finds the layer); otherwise check the model's weights, --mean and --std";

/// A threshold or a suppression inside a network drops NaN, so that it would never reach the outputs. This
/// watches what goes into them, by a few sums that the graph gives as further outputs.
class FaultWatch {
 public:
  /// Looks at a typed network that still has its own outputs.
  explicit FaultWatch(const Graph& network);

  /// Call this once the graph has all its other outputs.
  void append_sums(Graph& graph, std::int64_t batch) const;
  /// Throws if one picture's share of those sums holds NaN.
  void check(Tensors outputs, std::int64_t slot, std::int64_t batch) const;

 private:
  struct Watched {
    ValueId value;
    std::string name;
  };

  std::vector<Watched> watched_;
  std::string outputs_;
};

}  // namespace boxkiln
