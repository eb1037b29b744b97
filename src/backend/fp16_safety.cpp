#include "backend/fp16_safety.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "graph/ops/convolution.h"
#include "graph/ops/matmul.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalize.h"
#include "graph/ops/reduce.h"
#include "graph/ops/reshape.h"
#include "graph/ops/roi_align.h"
#include "graph/ops/sampling.h"

namespace boxkiln {
namespace {

constexpr float kLargestHalf = 65504;
constexpr float kSmallestNormalHalf = 1.0F / 16384;
constexpr float kHeadroom = 4;
/// A longer sum may leave the range that its terms are in.
constexpr std::int64_t kLongestSafeSum = 64;

/// Of a float constant, and 0 for any other value.
float magnitude_of(const Graph& graph, ValueId value) {
  const Tensor* constant = value == kNoValue ? nullptr : graph.constant(value);
  if (constant == nullptr || constant->type() != DataType::float32) return 0;
  std::uint32_t largest = 0;
  for (const float element : constant->values<float>())
    largest = std::max(largest, std::bit_cast<std::uint32_t>(element) << 1);
  return std::bit_cast<float>(largest >> 1);
}

bool is_layer(const Node& node) {
  return node.as<Conv>() != nullptr || node.as<ConvTranspose>() != nullptr || node.as<Dense>() != nullptr;
}

bool only_moves(const Node& node) {
  return node.as<Reshape>() != nullptr || node.as<Transpose>() != nullptr || node.as<Slice>() != nullptr ||
         node.as<Concat>() != nullptr || node.as<Pad>() != nullptr;
}

/// What arithmetic hands on. Measuring covers every tensor, and a pin ends with its layer.
Hazard inherited(Hazard hazard) {
  return hazard >= Hazard::measured ? Hazard::none : hazard;
}

Hazard instruction_hazard(const Elementwise::Instruction& instruction, const std::vector<Hazard>& registers) {
  const auto operand = [&](int index) { return registers[instruction.registers[index]]; };
  if (instruction.result != DataType::float32) return Hazard::none;
  switch (instruction.function) {
    case Function::exp:
    case Function::sinh:
    case Function::cosh:
      return Hazard::exponentials;
    case Function::pow:
      return Hazard::sums;
    case Function::mul:
      if (instruction.registers[0] == instruction.registers[1]) return Hazard::sums;
      break;
    case Function::div:
      return operand(1) == Hazard::none ? operand(0) : Hazard::none;
    case Function::clip:
      if (instruction.alpha < -kLargestHalf || instruction.beta > kLargestHalf) break;
      return Hazard::none;
    case Function::sign:
    case Function::reciprocal:
    case Function::sqrt:
    case Function::log:
    case Function::sin:
    case Function::cos:
    case Function::tanh:
    case Function::erf:
    case Function::sigmoid:
    case Function::hard_sigmoid:
      return Hazard::none;
    default:
      break;
  }
  Hazard worst = Hazard::none;
  for (int index = 0; index < arity_of(instruction.function); ++index)
    worst = std::max(worst, operand(index));
  return worst;
}

bool sums_many(const Graph& graph, const Node& node) {
  const Reduce::Mode mode = node.as<Reduce>()->mode;
  if (mode == Reduce::Mode::mean || mode == Reduce::Mode::max || mode == Reduce::Mode::min) return false;
  const auto& terms = graph.values[node.inputs[0]].type;
  const auto& sums = graph.values[node.outputs[0]].type;
  return mode != Reduce::Mode::sum || !terms || !sums || terms->size() > kLongestSafeSum * sums->size();
}

std::set<std::string> surviving(std::set<std::string> names, const Graph& graph,
                                const std::set<std::string>& survivors) {
  for (const Node& node : graph.nodes) {
    const bool absorbs = std::ranges::any_of(node.inputs, [&](ValueId input) {
      return input != kNoValue && names.contains(graph.values[input].name) &&
             !survivors.contains(graph.values[input].name);
    });
    // Only the sizes of a tensor are taken from it there.
    if (!absorbs || node.op->kind() == "ShapeOf") continue;
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) names.insert(graph.values[output].name);
    }
  }
  return names;
}

}  // namespace

std::string_view describe(Hazard hazard) {
  constexpr std::array<std::string_view, 7> kWords{"",
                                                   "coordinates and results",
                                                   "squares and sums",
                                                   "exponentials",
                                                   "constants outside FP16's range",
                                                   "measured outside FP16's range",
                                                   "pinned"};
  return kWords.at(static_cast<std::size_t>(hazard));
}

bool suits_half(float magnitude) {
  return magnitude == 0 ||
         (magnitude >= kSmallestNormalHalf * kHeadroom && magnitude <= kLargestHalf / kHeadroom);
}

Fp16Safety::Fp16Safety(const Graph& graph, const KeptTensors& kept)
    : graph_(graph),
      producers_(Uses(graph).producer),
      stored_(graph.values.size()),
      computed_(graph.values.size()) {
  for (std::size_t value = 0; value < graph.values.size(); ++value) {
    const std::string& name = graph.values[value].name;
    if (kept.measured.contains(name)) stored_[value] = Hazard::measured;
    if (kept.pinned.contains(name)) stored_[value] = computed_[value] = Hazard::pinned;
  }
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) spread_back(*node);
  for (const Node& node : graph.nodes) {
    const ValueId result = node.outputs[0];
    if (result == kNoValue) continue;
    if (is_layer(node) && (!suits_half(magnitude_of(graph, node.input(kLayerWeights))) ||
                           magnitude_of(graph, node.input(kLayerBias)) > kLargestHalf / kHeadroom)) {
      computed_[result] = std::max(computed_[result], Hazard::constants);
    }
    stored_[result] = std::max({stored_[result], computed_[result], result_of(node)});
  }
  find_coordinates();
}

/// Moving a tensor cannot bring back what storing it lost, and a pinned layer reads FP32 too.
void Fp16Safety::spread_back(const Node& node) {
  const ValueId result = node.outputs[0];
  if (result == kNoValue || (!only_moves(node) && computed_[result] != Hazard::pinned)) return;
  for (const ValueId input : node.inputs) {
    if (input == kNoValue) continue;
    stored_[input] = std::max(stored_[input], stored_[result]);
    if (only_moves(node)) computed_[input] = std::max(computed_[input], computed_[result]);
  }
}

/// A sum that is weighted by a softmax is no larger than its terms.
bool Fp16Safety::holds_shares(ValueId value) const {
  return producers_[value] >= 0 && graph_.nodes[producers_[value]].as<Softmax>() != nullptr;
}

Hazard Fp16Safety::result_of(const Node& node) const {
  // Trained weights bring a layer's data back into range.
  if (is_layer(node))
    return node.input(kLayerResidual) == kNoValue ? Hazard::none
                                                  : inherited(stored_[node.inputs[kLayerResidual]]);
  if (node.as<Softmax>() != nullptr || node.as<LayerNorm>() != nullptr) return Hazard::none;
  if ((node.as<MatMul>() != nullptr && !holds_shares(node.inputs[0])) ||
      (node.as<Reduce>() != nullptr && sums_many(graph_, node)))
    return Hazard::sums;
  const auto* chain = node.as<Elementwise>();
  if (chain == nullptr && !only_moves(node))
    return node.input(0) == kNoValue ? Hazard::none : inherited(stored_[node.inputs[0]]);
  std::vector<Hazard> registers;
  for (const ValueId input : node.inputs) {
    const Hazard hazard = input == kNoValue ? Hazard::none : stored_[input];
    registers.push_back(magnitude_of(graph_, input) > kLargestHalf ? Hazard::constants
                        : chain != nullptr                         ? inherited(hazard)
                                                                   : hazard);
  }
  if (chain == nullptr) return std::ranges::max(registers);
  for (const Elementwise::Instruction& instruction : chain->instructions)
    registers.push_back(instruction_hazard(instruction, registers));
  return registers.back();
}

/// These need no rule, since only what a layer multiplies is stored as half. They are marked for the list.
void Fp16Safety::find_coordinates() {
  std::vector<bool> is_read_out(graph_.values.size());
  std::vector<bool> is_multiplied(graph_.values.size());
  for (const Port& port : graph_.outputs) is_read_out[port.value] = true;
  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    const ValueId result = node->outputs[0];
    if (result == kNoValue) continue;
    const bool pools_boxes = node->as<RoiAlign>() != nullptr;
    if (is_read_out[result] && !is_multiplied[result])
      computed_[result] = std::max(computed_[result], Hazard::coordinates);
    for (std::size_t index = 0; index < node->inputs.size(); ++index) {
      const ValueId input = node->inputs[index];
      if (input == kNoValue) continue;
      const bool is_position =
          pools_boxes ? !RoiAlign::is_map(index) : node->as<GridSample>() != nullptr && index == 1;
      const bool multiplies = is_layer(*node) || pools_boxes || node->as<MatMul>() != nullptr;
      if (is_position || (!multiplies && is_read_out[result])) is_read_out[input] = true;
      if (!is_position && (multiplies || is_multiplied[result])) is_multiplied[input] = true;
    }
  }
}

Precision Fp16Safety::math_of(const Node& node) const {
  const Hazard own = computed_[node.outputs[0]];
  if (own == Hazard::pinned) return Precision::fp32;
  return own == Hazard::constants || needs_fp32(node.inputs[0]) ? Precision::tf32 : Precision::fp16;
}

Hazard Fp16Safety::hazard_of(const Node& node) const {
  const ValueId result = node.outputs[0];
  if (result == kNoValue || only_moves(node)) return Hazard::none;
  if (const auto& type = graph_.values[result].type; type && type->element != DataType::float32)
    return Hazard::none;
  const Hazard inside = node.as<Softmax>() != nullptr     ? Hazard::exponentials
                        : node.as<LayerNorm>() != nullptr ? Hazard::sums
                                                          : Hazard::none;
  // What only feeds a pinned layer is not pinned itself.
  const Hazard stored = stored_[result] == Hazard::pinned ? Hazard::none : stored_[result];
  return std::max({inside, stored, computed_[result]});
}

KeptTensors after_passes(KeptTensors kept, const Graph& graph, const Graph& optimized) {
  if (kept == KeptTensors{}) return kept;
  std::set<std::string> survivors;
  for (const Port& port : optimized.inputs) survivors.insert(optimized.values[port.value].name);
  for (const Node& node : optimized.nodes) {
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) survivors.insert(optimized.values[output].name);
    }
  }
  return {surviving(std::move(kept.pinned), graph, survivors),
          surviving(std::move(kept.measured), graph, survivors)};
}

}  // namespace boxkiln
