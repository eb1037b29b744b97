#pragma once

#include "backend/cuda/plan/formats.h"
#include "backend/cuda/plan/plan.h"

namespace boxkiln::cuda {

/// Which values are in memory, and where. Any other value is computed inside the kernels that read it.
class Placement {
 public:
  /// Adds the ports and their buffers to the plan.
  Placement(const Graph& graph, Precision precision, const KeptTensors& kept, Plan& plan);

  const Graph& graph() const { return graph_; }
  const Uses& uses() const { return uses_; }
  const Node* producer(ValueId value) const;
  const Format& format(ValueId value) const { return formats_[value]; }
  bool needs_fp32(ValueId value) const { return safety_.needs_fp32(value); }
  /// How a node multiplies in this plan.
  Precision math_of(const Node& node) const {
    return precision_ == Precision::fp16 ? safety_.math_of(node) : precision_;
  }

  Place allocate(const Shape& shape, const Format& format, Space space = Space::arena);
  Place add_constant(const Tensor& contents);
  /// Registers a run-time error, and gives the code with which a kernel reports it.
  int add_fault(std::string message);
  int fault_buffer() const { return plan_.fault_buffer; }

  /// Where the value can be read with no copy: its home, or a window on another value's.
  std::optional<Place> view(ValueId value);
  /// The axis along which reading the value is most likely to be contiguous.
  int inner_axis(ValueId value);
  const std::optional<Place>& home(ValueId value) const { return homes_[value]; }
  /// Where it would save a copy to write the value: an output, or a part of a concatenation.
  const std::optional<Place>& reserved(ValueId value) const { return reserved_[value]; }
  /// Finds the value a home, which the caller has to fill.
  Place make_home(ValueId value, bool writes_padding);
  /// The same for a layer's output, which is always in rows.
  Place make_row_home(ValueId value, int axis);
  Place set_home(ValueId value, const Place& place);

  /// Whether this node is a Concat whose inputs are written side by side instead of being copied.
  bool joins_in_place(const Node& node) const;
  /// The part of such a node's output that each input fills.
  std::vector<Place> parts_of(const Node& node) const;

 private:
  void reserve_parts(const Node& node);
  std::optional<Place> place_for_layer(ValueId value);

  const Graph& graph_;
  Plan& plan_;
  Uses uses_;
  Precision precision_;
  Fp16Safety safety_;
  std::vector<Format> formats_;
  std::vector<std::optional<Place>> homes_;
  std::vector<std::optional<Place>> reserved_;
};

}  // namespace boxkiln::cuda
