#include "backend/cpu/builder.h"

#include "backend/cpu/steps/steps.h"
#include "backend/describe.h"
#include "base/fail.h"

namespace boxkiln::cpu {

Builder::Builder(const Graph& source, int threads, std::size_t workspace)
    : graph(source),
      uses(source),
      workspace_bytes(workspace),
      plan_{threads},
      layout_(source, plan_.buffers),
      places_(source.values.size()) {
  for (const Port& port : graph.inputs) {
    plan_.inputs.push_back(place_at(port.value, add_buffer(graph.type(port.value), order(port.value))));
  }
}

void Builder::begin(const Node& node) {
  node_ = &node;
}

void Builder::add(Step step) {
  if (step.scratch_bytes > workspace_bytes)
    fail_input("it needs {} bytes of scratch memory, but --workspace allows {}", step.scratch_bytes,
               workspace_bytes);
  if (round_up(step.scratch_bytes, kAlignment) * threads() > workspace_bytes) step.tasks = 1;
  if (step.name.empty()) {
    step.name = node_->name;
    step.op = describe(*node_);
  }
  plan_.steps.push_back(std::move(step));
}

Plan Builder::finish() {
  for (const Port& port : graph.outputs) plan_.outputs.push_back(dense(port.value));
  return std::move(plan_);
}

int Builder::tasks_for(double cycles, Index pieces) const {
  // Below the first, sharing costs more than it saves. Tasks of the second are worth taking from a slow
  // thread.
  constexpr double kLeastCyclesToShare = 2'000;
  constexpr double kCyclesInTask = 40'000;
  constexpr double kMostTasksForThread = 8;
  const auto helpers = static_cast<Index>(std::clamp<double>(cycles / kLeastCyclesToShare, 1, threads()));
  if (helpers == 1) return 1;
  const auto each =
      static_cast<Index>(std::clamp(cycles / kCyclesInTask / threads(), 1.0, kMostTasksForThread));
  return static_cast<int>(
      std::min(helpers * std::clamp<Index>(pieces / helpers, 1, each), std::max<Index>(pieces, 1)));
}

View Builder::view(ValueId value) {
  if (value == kNoValue) return {};
  if (places_[value].empty()) place_at(value, add_constant(graph.values[value].constant));
  return places_[value].front();
}

View Builder::dense(ValueId value, const Order& order) {
  if (value == kNoValue) return {};
  const View original = view(value);
  for (const View& place : places_[value]) {
    if (place.size() == 0 || place.is_dense(order)) return place;
  }
  View copy = add_buffer(graph.type(value), order);
  Step step = copy_step(*this, {{original, copy}});
  step.name = graph.values[value].name;
  step.op = "Reorder";
  add(std::move(step));
  places_[value].push_back(copy);
  return copy;
}

View Builder::dense(ValueId value) {
  return dense(value, row_major(value == kNoValue ? 0 : graph.type(value).rank()));
}

View Builder::adjacent_along(ValueId value, int axis) {
  const View original = view(value);
  return !original || original.is_adjacent_along(axis) ? original : dense(value, with_innermost(value, axis));
}

bool Builder::is_spent(const View& view) const {
  const auto shares_buffer = [&](const View& other) { return other.buffer == view.buffer; };
  if (plan_.buffers[view.buffer].constant || std::ranges::any_of(plan_.inputs, shares_buffer) ||
      std::ranges::any_of(layout_.homes, shares_buffer)) {
    return false;
  }
  const auto is_later = [&](int reader) { return &graph.nodes[reader] > node_; };
  for (ValueId value = 0; value < std::ssize(places_); ++value) {
    if (std::ranges::any_of(places_[value], shares_buffer) &&
        (graph.is_output(value) || std::ranges::any_of(uses.consumers[value], is_later))) {
      return false;
    }
  }
  return true;
}

View Builder::place(ValueId value) {
  const View& home = layout_.homes[value];
  return home ? place_at(value, home) : place_dense(value, order(value));
}

View Builder::place_dense(ValueId value, const Order& order) {
  if (value == kNoValue) return {};
  const View& home = layout_.homes[value];
  return place_at(value, home && home.is_dense(order) ? home : add_buffer(graph.type(value), order));
}

View Builder::place_dense(ValueId value) {
  return place_dense(value, row_major(value == kNoValue ? 0 : graph.type(value).rank()));
}

View Builder::place_adjacent_along(ValueId value, int axis) {
  const View& home = layout_.homes[value];
  return home && home.is_adjacent_along(axis) ? place_at(value, home)
                                              : place_dense(value, with_innermost(value, axis));
}

View Builder::place_at(ValueId value, const View& view) {
  places_[value] = {view};
  return view;
}

View Builder::add_buffer(const TensorType& type, const Order& order) {
  plan_.buffers.push_back({.bytes = type.bytes()});
  return View::dense(std::ssize(plan_.buffers) - 1, type, order);
}

View Builder::add_constant(const Tensor& tensor) {
  plan_.buffers.push_back({.constant = tensor});
  return View::dense(std::ssize(plan_.buffers) - 1, type_of(tensor), row_major(std::ssize(tensor.shape())));
}

Order Builder::with_innermost(ValueId value, int axis) const {
  Order axes = row_major(graph.type(value).rank());
  std::erase(axes, axis);
  axes.push_back(axis);
  return axes;
}

}  // namespace boxkiln::cpu
