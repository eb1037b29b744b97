#include "backend/cuda/plan/siblings.h"

#include <algorithm>
#include <map>

#include "backend/cuda/plan/formats.h"
#include "backend/cuda/plan/place.h"
#include "base/convert.h"
#include "graph/indexing.h"
#include "graph/ops/convolution.h"
#include "graph/ops/layer.h"
#include "graph/ops/matmul.h"
#include "graph/ops/movement.h"

namespace boxkiln::cuda {
namespace {

class SiblingMerger {
 public:
  SiblingMerger(const Graph& graph, Precision precision, const KeptTensors& kept)
      : graph_(graph),
        uses_(graph),
        safety_(graph, kept),
        formats_(choose_formats(graph, precision, safety_)),
        rewritten_(graph) {}

  Graph run() {
    rewritten_.nodes.clear();
    for (const Node& node : graph_.nodes) {
      if (merged_into_.contains(node.outputs[0])) continue;
      if (const std::vector<const Node*> group = siblings_of(node); group.size() > 1) {
        merge(group);
      } else if (is_joined_in_place(node) && merged_into_.contains(node.inputs.back())) {
        widen(node);
      } else {
        rewritten_.nodes.push_back(node);
      }
    }
    return std::move(rewritten_);
  }

 private:
  int channel_axis(const Node& node) const {
    return node.as<Dense>() != nullptr ? graph_.type(node.outputs[0]).rank() - 1 : 1;
  }
  std::int64_t channels(const Node& node) const { return graph_.shape(node.outputs[0])[channel_axis(node)]; }
  bool has_whole_packs(const Node& node) const {
    return channels(node) % channel_pack(formats_[node.outputs[0]].element) == 0;
  }
  bool is_joined_in_place(const Node& node) const {
    const auto* concat = node.as<Concat>();
    return concat != nullptr && graph_.type(node.outputs[0]).rank() == 4 &&
           normalize_axis(concat->axis, 4) == 1 && formats_[node.outputs[0]].row_axis == 1;
  }
  /// The concatenations that would have the node write straight into them.
  std::vector<const Node*> joins_of(const Node& node) const {
    std::vector<const Node*> joins;
    for (const int reader : uses_.consumers[node.outputs[0]]) {
      if (is_joined_in_place(graph_.nodes[reader])) joins.push_back(&graph_.nodes[reader]);
    }
    return joins;
  }

  /// Not if that would cost a copy, or the chance to be fused with a depthwise layer.
  bool may_merge(const Node& node) const {
    const auto* conv = node.as<Conv>();
    const bool is_plain =
        conv != nullptr ? conv->groups == 1 : node.as<Dense>() != nullptr && has_whole_packs(node);
    if (!is_plain || node.input(kLayerResidual) != kNoValue) return false;
    const ValueId result = node.outputs[0];
    const std::vector<const Node*> joins = joins_of(node);
    const auto is_grouped = [&](int reader) {
      const auto* next = graph_.nodes[reader].as<Conv>();
      return next != nullptr && next->groups > 1;
    };
    return !merged_into_.contains(result) && graph_.type(result).size() > 0 &&
           (formats_[result].row_axis < 0 || has_whole_packs(node)) &&
           (joins.empty() || (conv != nullptr && joins.size() == 1 && joins[0]->inputs.back() == result)) &&
           std::ranges::none_of(uses_.consumers[result], is_grouped);
  }

  auto settings_of(const Node& node) const {
    const auto* conv = node.as<Conv>();
    const WindowGeometry window = conv != nullptr ? conv->geometry(graph_.operands(node)) : WindowGeometry();
    const Format& format = formats_[node.outputs[0]];
    return std::tuple{node.inputs[kLayerData],
                      window.kernel,
                      window.strides,
                      window.dilations,
                      window.pads_begin,
                      window.output,
                      conv != nullptr ? conv->epilogue : node.as<Dense>()->epilogue,
                      format.element,
                      format.row_axis,
                      safety_.math_of(node)};
  }

  /// At most one ends a concatenation, and that one comes first.
  std::vector<const Node*> siblings_of(const Node& node) const {
    if (!may_merge(node)) return {};
    std::vector<const Node*> group{&node};
    for (const int reader : uses_.consumers[node.inputs[kLayerData]]) {
      const Node& other = graph_.nodes[reader];
      if (&other <= &node || !may_merge(other) || settings_of(other) != settings_of(node)) continue;
      if (joins_of(other).empty()) {
        group.push_back(&other);
      } else if (joins_of(*group[0]).empty()) {
        group.insert(group.begin(), &other);
      }
    }
    return group;
  }

  void add_slice(const Node& original, ValueId whole, std::int64_t start) {
    const auto list = [&](std::int64_t value) {
      return rewritten_.add_constant(original.name, integer_list({value}));
    };
    const std::int64_t end = start + channels(original);
    rewritten_.nodes.push_back({original.name,
                                std::make_shared<const Slice>(),
                                {whole, list(start), list(end), list(channel_axis(original))},
                                original.outputs});
  }

  /// One constant input of them all, channel after channel.
  Tensor stacked(const std::vector<const Node*>& group, LayerInput input) const {
    std::vector<Tensor> parts;
    for (const Node* node : group) {
      const Tensor* given = graph_.constant(node->input(input));
      parts.push_back(given == nullptr         ? Tensor(DataType::float32, {channels(*node)})
                      : input == kLayerWeights ? *given
                                               : broadcast_to(*given, {channels(*node)}));
    }
    return Concat{}.evaluate(parts)[0];
  }

  void merge(const std::vector<const Node*>& group) {
    std::vector<std::string> names;
    for (const Node* node : group) names.push_back(node->name);
    const std::string name = join(names, " & ");
    std::vector<ValueId> inputs = group[0]->inputs;
    inputs.resize(kLayerInputs, kNoValue);
    for (const LayerInput input : {kLayerWeights, kLayerBias, kLayerScales, kLayerOutputSteps}) {
      if (input == kLayerBias || inputs[input] != kNoValue)
        inputs[input] = rewritten_.add_constant(name, stacked(group, input));
    }
    const ValueId whole = rewritten_.add_node(name, group[0]->op, inputs, 1)[0];
    std::int64_t start = 0;
    for (const Node* node : group) {
      add_slice(*node, whole, start);
      start += channels(*node);
      merged_into_[node->outputs[0]] = whole;
    }
  }

  /// The concatenation takes in the other siblings too, so that the merged layer still writes straight into
  /// it.
  void widen(const Node& join) {
    std::vector<ValueId> parts = join.inputs;
    parts.back() = merged_into_.at(parts.back());
    add_slice(join, rewritten_.add_node(join.name, join.op, parts, 1)[0], 0);
  }

  const Graph& graph_;
  Uses uses_;
  Fp16Safety safety_;
  std::vector<Format> formats_;
  Graph rewritten_;
  std::map<ValueId, ValueId> merged_into_;
};

}  // namespace

Graph merge_sibling_layers(const Graph& graph, Precision precision, const KeptTensors& kept) {
  return SiblingMerger(graph, precision, kept).run();
}

}  // namespace boxkiln::cuda
