#include "check/layers.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/ops/elementwise.h"
#include "graph/ops/linear_quantization.h"
#include "passes/passes.h"

namespace boxkiln {
namespace {

/// For a tensor whose size depends on the data.
constexpr std::size_t kGuessedBytes = std::size_t{1} << 20;
/// Each is a kernel or two for a device to compile, and a buffer to hold.
constexpr std::size_t kMostAtOnce = 1024;

/// A node that makes its inputs' errors no more than this much larger is not their cause.
constexpr double kMostGrowth = 4;

struct Layer {
  std::string name;
  ValueId value;
  int node;
  std::size_t bytes;
};

/// The tensors that both sides have and that depend on the inputs, in the order of running.
std::vector<Layer> list_layers(const Graph& graph, std::span<const Shape> shapes,
                               const TensorOrigins& origins) {
  // Folding gives constants new values, so one that a node still writes under its name is computed.
  const Graph folded = decompose(graph, shapes);
  std::map<std::string, std::size_t> bytes;
  for (const Node& node : folded.nodes) {
    for (const ValueId value : node.outputs) {
      if (value == kNoValue) continue;
      const Value& found = folded.values[value];
      bytes[found.name] = found.type ? found.type->bytes() : kGuessedBytes;
    }
  }
  // The parts that an importer makes of one node may share its output's name. The last is the output.
  std::vector<Layer> layers;
  for (int index = static_cast<int>(graph.nodes.size()) - 1; index >= 0; --index) {
    const std::vector<ValueId>& outputs = graph.nodes[index].outputs;
    for (auto value = outputs.rbegin(); value != outputs.rend(); ++value) {
      if (*value == kNoValue || !origins.contains(graph.values[*value].name)) continue;
      if (auto entry = bytes.extract(graph.values[*value].name))
        layers.push_back({entry.key(), *value, index, entry.mapped()});
    }
  }
  std::ranges::reverse(layers);
  return layers;
}

bool rounds(const Node& node) {
  constexpr Function kRoundings[] = {Function::floor, Function::ceil, Function::round, Function::sign};
  const auto* op = node.as<Pointwise>();
  return op != nullptr && std::ranges::count(kRoundings, op->function) > 0;
}

/// Layers are known by their position in the list.
class LayerFinder {
 public:
  LayerFinder(const Graph& graph, std::span<const Shape> shapes, const LayerSearch& search)
      : graph_(graph), search_(search), uses_(graph), layers_(list_layers(graph, shapes, search.origins)) {
    for (std::size_t index = 0; index < layers_.size(); ++index) layer_of_[layers_[index].value] = index;
    for (const Port& port : graph.inputs) {
      if (is_floating(port.element)) continuous_.insert(port.value);
    }
  }

  LayerReport find() && {
    std::optional<std::size_t> suspect = scan();
    for (std::size_t index = 0; !suspect && index < layers_.size(); ++index) {
      if (std::ranges::count(search_.wrong_outputs, layers_[index].name) > 0 && differs_alone(index))
        suspect = index;
    }
    if (!suspect) {
      if (!search_.wrong_outputs.empty() && !report_.drifting.empty()) report_.first = report_.drifting[0];
      return std::move(report_);
    }
    while (const std::optional<std::size_t> earlier = earlier_cause(*suspect)) suspect = earlier;
    report_.first = differing_.at(*suspect);
    report_.only_when_fused = report_.compared[*suspect].tensor.passed;
    report_.compared.resize(*suspect);
    report_.compared.push_back(*report_.first);
    return std::move(report_);
  }

 private:
  /// Reads every layer, a batch at a time, and so with little fused. Stops at the first that differs.
  std::optional<std::size_t> scan() {
    for (std::size_t begin = 0, end = 0; begin < layers_.size(); begin = end) {
      std::size_t bytes = layers_[end++].bytes;
      while (end < layers_.size() && end - begin < kMostAtOnce &&
             (bytes += layers_[end].bytes) <= search_.bytes_at_once)
        ++end;
      for (LayerComparison& layer : compare(begin, end)) {
        const std::size_t index = report_.compared.size();
        report_.compared.push_back(layer);
        if (layer.tensor.passed) continue;
        if (choices_.contains(index) && !(quantises(index) && layer.tensor.largest_error > 1)) {
          report_.choices.push_back(std::move(layer));
        } else if (is_inherited(index, layer.tensor)) {
          report_.drifting.push_back(std::move(layer));
        } else {
          differing_[index] = std::move(layer);
          return index;
        }
      }
    }
    return {};
  }

  /// A clip, say, keeps its input's error but narrows the values, and with them the tolerance.
  bool is_inherited(std::size_t index, const TensorComparison& tensor) const {
    if (tensor.overflowed || tensor.largest_error == 0 || !std::isfinite(tensor.worst_share)) return false;
    return std::ranges::any_of(layers_before(index, false), [&](std::size_t layer) {
      const TensorComparison& input = report_.compared[layer].tensor;
      const double gain = input.empty ? 1 : std::max(tensor.largest_value / input.largest_value, 1.0);
      return tensor.largest_error <= kMostGrowth * gain * input.largest_error;
    });
  }

  /// With one layer as the only output, all before it is fused as it is in the engine.
  bool differs_alone(std::size_t index) {
    if (choices_.contains(index) || agreeing_alone_.contains(index)) return false;
    LayerComparison layer = compare(index, index + 1)[0];
    if (layer.tensor.passed || is_inherited(index, layer.tensor)) {
      agreeing_alone_.insert(index);
      return false;
    }
    differing_[index] = std::move(layer);
    return true;
  }

  /// If an input of the layer is wrong already, halves what leads to it until one wrong layer is left.
  std::optional<std::size_t> earlier_cause(std::size_t index) {
    for (const std::size_t input : layers_before(index, false)) {
      if (!differs_alone(input)) continue;
      std::vector<std::size_t> line = layers_before(input, true);
      line.push_back(input);
      std::size_t low = 0;
      std::size_t high = line.size() - 1;
      while (low < high) {
        const std::size_t middle = (low + high) / 2;
        if (differs_alone(line[middle])) {
          high = middle;
        } else {
          low = middle + 1;
        }
      }
      return line[high];
    }
    return {};
  }

  /// The nearest layers that one is computed from, or all of them. Choices, being given, have no past.
  std::vector<std::size_t> layers_before(std::size_t index, bool all) const {
    std::set<std::size_t> found;
    std::set<ValueId> seen{kNoValue};
    std::vector<ValueId> open = graph_.nodes[layers_[index].node].inputs;
    while (!open.empty()) {
      const ValueId value = open.back();
      open.pop_back();
      if (!seen.insert(value).second || uses_.producer[value] < 0) continue;
      if (const auto layer = layer_of_.find(value); layer != layer_of_.end()) {
        if (choices_.contains(layer->second)) continue;
        found.insert(layer->second);
        if (!all) continue;
      }
      const std::vector<ValueId>& inputs = graph_.nodes[uses_.producer[value]].inputs;
      open.insert(open.end(), inputs.begin(), inputs.end());
    }
    return {found.begin(), found.end()};
  }

  /// A near tie moves a level by one, and no more.
  bool quantises(std::size_t index) const {
    return graph_.nodes[layers_[index].node].as<QuantizeLinear>() != nullptr;
  }

  /// The least error in a float can change an integer that is made from it, and then everything after it.
  void note_choice(std::size_t index, const Tensor& wanted) {
    const Node& node = graph_.nodes[layers_[index].node];
    if (is_floating(wanted.type())) continuous_.insert(layers_[index].value);
    const auto is_continuous = [&](ValueId value) { return continuous_.contains(value); };
    const auto layer_is_continuous = [&](std::size_t layer) { return is_continuous(layers_[layer].value); };
    const bool chooses = is_floating(wanted.type())
                             ? rounds(node)
                             : std::ranges::any_of(node.inputs, is_continuous) ||
                                   std::ranges::any_of(layers_before(index, false), layer_is_continuous);
    if (chooses || quantises(index)) choices_[index] = wanted;
  }

  std::vector<LayerComparison> compare(std::size_t begin, std::size_t end) {
    std::vector<std::string> names;
    for (std::size_t index = begin; index < end; ++index) names.push_back(layers_[index].name);
    const std::vector<Tensor> wanted = search_.reference(names);
    for (std::size_t index = begin; index < end; ++index) note_choice(index, wanted[index - begin]);
    const std::vector<Tensor> found = search_.engine(tapped(begin, end));
    std::vector<LayerComparison> results;
    for (std::size_t index = 0; index < names.size(); ++index) {
      results.push_back({search_.origins.at(names[index]),
                         compare_tensor(names[index], wanted[index], found[index], search_.tolerance)});
    }
    return results;
  }

  /// A node still makes its choice, to be compared, but its readers get the reference's.
  Graph tapped(std::size_t begin, std::size_t end) const {
    Graph graph = graph_;
    graph.outputs.clear();
    for (std::size_t index = 0; index < end; ++index) {
      const Layer& layer = layers_[index];
      ValueId own = layer.value;
      if (const auto choice = choices_.find(index); choice != choices_.end()) {
        own = graph.add_value(layer.name);
        std::ranges::replace(graph.nodes[layer.node].outputs, layer.value, own);
        graph.values[layer.value] = {layer.name, type_of(choice->second), choice->second};
      }
      if (index >= begin) graph.add_output(layer.name, own);
    }
    return graph;
  }

  const Graph& graph_;
  const LayerSearch& search_;
  Uses uses_;
  std::vector<Layer> layers_;
  std::map<ValueId, std::size_t> layer_of_;
  std::set<ValueId> continuous_;
  std::map<std::size_t, Tensor> choices_;
  std::map<std::size_t, LayerComparison> differing_;
  std::set<std::size_t> agreeing_alone_;
  LayerReport report_;
};

}  // namespace

LayerReport compare_layers(const Graph& graph, std::span<const Shape> input_shapes,
                           const LayerSearch& search) {
  return LayerFinder(graph, input_shapes, search).find();
}

}  // namespace boxkiln
