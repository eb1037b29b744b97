#pragma once

#include "backend/cpu/layout.h"

namespace boxkiln::cpu {

/// Collects a plan node by node. It knows where each value lies, and copies one that a step cannot use there.
class Builder {
 public:
  Builder(const Graph& source, int threads, std::size_t workspace);

  /// The steps that follow belong to this node.
  void begin(const Node& node);
  void add(Step step);
  Plan finish();

  int threads() const { return plan_.threads; }
  /// How many tasks to cut work into that takes about this many cycles and has this many pieces.
  int tasks_for(double cycles, Index pieces) const;
  const Order& order(ValueId value) const { return layout_.orders[value]; }

  // Reading. An input that was left out has a view of nothing.
  View view(ValueId value);
  View dense(ValueId value, const Order& order);
  View dense(ValueId value);
  View adjacent_along(ValueId value, int axis);
  /// Whether the current node may write over this view, since nothing reads its buffer afterwards.
  bool is_spent(const View& view) const;

  // Writing. Each of these says where the value lies from now on.
  View place(ValueId value);
  View place_dense(ValueId value, const Order& order);
  View place_dense(ValueId value);
  View place_adjacent_along(ValueId value, int axis);
  View place_at(ValueId value, const View& view);

  View add_buffer(const TensorType& type, const Order& order);
  View add_constant(const Tensor& tensor);
  /// A constant that starts on a cache line.
  template <class T>
  View add_aligned(const std::vector<T>& values) {
    const std::shared_ptr<std::byte> memory = allocate(values.size() * sizeof(T));
    std::ranges::copy(values, reinterpret_cast<T*>(memory.get()));
    return add_constant(Tensor::borrow(data_type_of<T>(), {std::ssize(values)}, memory.get(), memory));
  }

  const Graph& graph;
  const Uses uses;
  const std::size_t workspace_bytes;

 private:
  Order with_innermost(ValueId value, int axis) const;

  Plan plan_;
  Layout layout_;
  /// For each value, where it was written and then any copies.
  std::vector<std::vector<View>> places_;
  const Node* node_ = nullptr;
};

}  // namespace boxkiln::cpu
