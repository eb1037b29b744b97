#include "build/int8/ties.h"

#include <numeric>

#include "graph/indexing.h"
#include "graph/ops/convolution.h"
#include "graph/ops/matmul.h"
#include "passes/levels/grid.h"
#include "passes/quantize_layers.h"

namespace boxkiln::int8 {
namespace {

class DisjointSets {
 public:
  /// Returns the first of the new items.
  int add(std::int64_t count) {
    const int first = static_cast<int>(parents_.size());
    parents_.resize(first + count);
    std::iota(parents_.begin() + first, parents_.end(), first);
    return first;
  }
  int root(int item) {
    while (parents_[item] != item) item = parents_[item] = parents_[parents_[item]];
    return item;
  }
  void join(int a, int b) { parents_[root(a)] = root(b); }

 private:
  std::vector<int> parents_;
};

/// Numbers the channels, and sends the numbers through the operators that only move elements to see where
/// they arrive. 0 stands for padding, and for elements of no known channel.
class Tracer {
 public:
  Tracer(const Graph& graph, const std::map<ValueId, Reading>& readings)
      : graph_(graph), readings_(readings), uses_(graph) {
    channels_.add(1);
    for (const auto& [value, reading] : readings)
      first_[value] = channels_.add(graph.shape(value)[reading.axis]);
    for (const auto& [value, reading] : readings) {
      if (reading.has_one_step) join_all(channels_, value);
      if (const Node* mover = mover_of(value)) join_arrivals(value, moved(*mover));
    }
  }

  std::vector<Family> families() {
    DisjointSets kin = channels_;
    for (const auto& [value, reading] : readings_) join_all(kin, value);
    std::map<int, Family> families;
    std::map<int, int> steps;
    for (const auto& [value, first] : first_) {
      Family& family = families[kin.root(first)];
      for (int channel = 0; channel < channel_count(value); ++channel) {
        const auto [step, is_new] = steps.emplace(channels_.root(first + channel), family.steps);
        family.steps += is_new ? 1 : 0;
        family.ties[value].push_back(step->second);
      }
    }
    std::vector<Family> list;
    for (auto& [root, family] : families) list.push_back(std::move(family));
    return list;
  }

 private:
  std::int64_t channel_count(ValueId value) const { return graph_.shape(value)[readings_.at(value).axis]; }

  void join_all(DisjointSets& sets, ValueId value) const {
    const int first = first_.at(value);
    for (int channel = 1; channel < channel_count(value); ++channel) sets.join(first + channel, first);
  }

  const Node* producer_of(ValueId value) const {
    return uses_.producer[value] >= 0 ? &graph_.nodes[uses_.producer[value]] : nullptr;
  }

  const Node* mover_of(ValueId value) const {
    const Node* node = producer_of(value);
    return node != nullptr && passes::commutes_with_rounding(graph_, *node) ? node : nullptr;
  }

  Tensor numbered(ValueId value, int axis, int first) const {
    Shape shape(graph_.shape(value).size(), 1);
    shape[axis] = graph_.shape(value)[axis];
    Tensor numbers(DataType::float32, shape);
    std::iota(numbers.values<float>().begin(), numbers.values<float>().end(), static_cast<float>(first));
    return broadcast_to(numbers, graph_.shape(value));
  }

  Tensor numbers_in(ValueId value) {
    if (const auto found = readings_.find(value); found != readings_.end())
      return numbered(value, found->second.axis, first_.at(value));
    if (const auto found = traced_.find(value); found != traced_.end()) return found->second;
    if (const Node* mover = mover_of(value)) return traced_[value] = moved(*mover);
    const Node* producer = producer_of(value);
    if (producer == nullptr || (producer->as<Dense>() == nullptr && graph_.type(value).rank() != 4))
      return {DataType::float32, graph_.shape(value)};
    const int axis = channel_axis(graph_, *producer);
    return traced_[value] = numbered(value, axis, channels_.add(graph_.shape(value)[axis]));
  }

  Tensor moved(const Node& mover) {
    std::vector<Tensor> inputs;
    for (const ValueId value : mover.inputs) {
      const bool is_data = inputs.size() < passes::data_inputs_of(mover);
      inputs.push_back(is_data ? numbers_in(value) : value == kNoValue ? Tensor() : *graph_.constant(value));
    }
    return mover.op->evaluate(inputs)[0];
  }

  void join_arrivals(ValueId value, const Tensor& numbers) {
    const Lanes lanes(numbers.shape(), readings_.at(value).axis);
    const std::span<const float> values = numbers.values<float>();
    for (std::int64_t run = 0; run < lanes.outer * lanes.length; ++run) {
      float last = 0;
      for (const float number : values.subspan(run * lanes.inner, lanes.inner)) {
        if (number != last && number > 0)
          channels_.join(static_cast<int>(number), first_.at(value) + static_cast<int>(run % lanes.length));
        last = number;
      }
    }
  }

  const Graph& graph_;
  const std::map<ValueId, Reading>& readings_;
  const Uses uses_;
  DisjointSets channels_;
  std::map<ValueId, int> first_;  ///< The number of each reading's first channel.
  std::map<ValueId, Tensor> traced_;
};

}  // namespace

std::vector<Family> find_families(const Graph& graph, const std::map<ValueId, Reading>& readings) {
  return Tracer(graph, readings).families();
}

}  // namespace boxkiln::int8
