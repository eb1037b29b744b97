#include "backend/cuda/plan/planner.h"

#include <algorithm>

#include "backend/cuda/plan/attention.h"
#include "backend/cuda/plan/expectation.h"
#include "backend/cuda/plan/expressions.h"
#include "backend/cuda/plan/fusions.h"
#include "backend/cuda/plan/peaks.h"
#include "backend/cuda/plan/plugin_step.h"
#include "backend/cuda/plan/pool_pyramid.h"
#include "backend/cuda/plan/siblings.h"
#include "backend/cuda/plan/stems.h"
#include "backend/cuda/plan/steps.h"
#include "base/fail.h"
#include "graph/ops/detection.h"
#include "graph/ops/movement.h"
#include "graph/ops/pool.h"
#include "graph/ops/reduce.h"
#include "graph/ops/roi_align.h"
#include "graph/ops/sampling.h"

namespace boxkiln::cuda {
namespace {

constexpr int kMostCostToReread = 5;
constexpr int kMostCostToShare = 12;
constexpr int kMostCost = 64;
constexpr int kMostCostToSum = 512;
/// A kernel's parameters hold about 500 pointers.
constexpr std::size_t kMostInputs = 256;

const std::map<std::string_view, Step (*)(Planner&, const Node&)>& step_makers() {
  static const std::map<std::string_view, Step (*)(Planner&, const Node&)> by_kind{
      {"Conv", layer_step},          {"ConvTranspose", layer_step},    {"Dense", layer_step},
      {"MatMul", matmul_step},       {"Reduce", reduce_step},          {"ArgReduce", arg_reduce_step},
      {"Softmax", softmax_step},     {"LayerNorm", layer_norm_step},   {"TopK", top_k_step},
      {"Plugin", plugin_step},       {"BoundedNms", bounded_nms_step}, {"SelectBoxes", select_boxes_step},
      {"Attention", attention_step},
  };
  return by_kind;
}

bool blends(const Node& node) {
  const auto* resize = node.as<Resize>();
  return node.as<Pool>() != nullptr || node.as<GridSample>() != nullptr ||
         (resize != nullptr && resize->mode != Resize::Mode::nearest);
}

bool is_workable(DataType element) {
  return element <= DataType::boolean && element != DataType::float64 && element != DataType::float16;
}

bool has_workable_tensors(const Graph& graph, const Node& node) {
  const auto workable = [&](ValueId value) {
    if (value == kNoValue) return true;
    const TensorType& type = graph.type(value);
    return is_workable(type.element) && type.size() <= INT32_MAX;
  };
  const bool reads_nothing = node.as<Concat>() == nullptr && graph.type(node.inputs[0]).size() == 0;
  return node.inputs.size() <= kMostInputs && std::ranges::all_of(node.inputs, workable) &&
         std::ranges::all_of(node.outputs, workable) &&
         (!reads_nothing || graph.type(node.outputs[0]).size() == 0);
}

}  // namespace

bool supports(const Graph& graph, const Node& node) {
  const std::string_view kind = node.op->kind();
  if ((!is_expression(node) && !step_makers().contains(kind)) || !has_workable_tensors(graph, node))
    return false;
  const TensorType& data = graph.type(node.inputs[0]);
  const auto is_fixed = [&](std::size_t index) {
    return node.input(index) == kNoValue || graph.constant(node.input(index)) != nullptr;
  };
  if (const auto* elementwise = node.as<Elementwise>()) {
    return std::ranges::all_of(elementwise->instructions, [](const Elementwise::Instruction& instruction) {
      return is_workable(instruction.result);
    });
  }
  if (const auto* op = node.as<GridSample>();
      op != nullptr && (data.rank() != 4 || op->mode > GridSample::Mode::nearest))
    return false;
  if (kind == "Plugin") return is_cuda_plugin(graph, node);
  if (kind == "TopK") return data.element != DataType::int64;
  if (kind == "Reduce" || kind == "ArgReduce") return true;
  if (is_expression(node) && !blends(node)) return true;
  const bool takes_levels = kind == "Conv" || kind == "Dense" || kind == "Pool";
  if (data.element != DataType::float32 && !(takes_levels && is_eight_bit(data.element))) return false;
  if (kind == "Conv" || kind == "ConvTranspose")
    return data.rank() == 4 && is_fixed(kLayerWeights) && is_fixed(kLayerBias);
  return kind != "Dense" || (is_fixed(kLayerWeights) && is_fixed(kLayerBias));
}

Plan make_plan(const Graph& graph, const Target& target, Precision precision, const KeptTensors& kept) {
  const Graph rewritten = merge_peaks(
      fold_stem_strides(merge_sibling_layers(fuse_attention(fuse_expectations(graph)), precision, kept)));
  Plan plan;
  Planner(rewritten, target, precision, kept, plan).run();
  plan.fusions = find_fusions(plan, target);
  return plan;
}

Planner::Planner(const Graph& graph, const Target& target, Precision precision, const KeptTensors& kept,
                 Plan& plan)
    : plan_(plan), target_(target), precision_(precision), placement_(graph, precision, kept, plan) {}

void Planner::run() {
  for (const Node& node : graph().nodes) with_subject(node.label(), [&] { plan_node(node); });
}

void Planner::plan_node(const Node& node) {
  if (graph().type(node.outputs[0]).size() == 0) {
    for (const ValueId output : node.outputs) placement_.make_home(output, false);
    return;
  }
  // A pyramid makes the results of later pools too.
  if (node.as<Pool>() != nullptr && placement_.home(node.outputs[0])) return;
  if (std::optional<Step> pyramid = pool_pyramid_step(*this, node)) {
    add(std::move(*pyramid));
  } else if (placement_.joins_in_place(node)) {
    join_in_place(node);
  } else if (is_expression(node)) {
    plan_expression(node);
  } else {
    add(step_makers().at(node.op->kind())(*this, node));
  }
  for (std::size_t port = 0; port < graph().outputs.size(); ++port) {
    const ValueId value = graph().outputs[port].value;
    if (placement_.producer(value) != &node || placement_.home(value) == plan_.outputs[port]) continue;
    copy(value, plan_.outputs[port]);
    if (!placement_.view(value)) placement_.set_home(value, plan_.outputs[port]);
  }
}

void Planner::plan_expression(const Node& node) {
  if (blends(node)) prepare_rereading(node.inputs[0]);
  const ValueId value = node.outputs[0];
  if (node.as<RoiAlign>() != nullptr) {
    for (const ValueId input : node.inputs) prepare_rereading(input);
    if (!graph().is_output(value)) write_out(value);
    return;
  }
  if (graph().is_output(value)) return;
  // Slices of one value mostly read different parts of it.
  const auto readers = std::ranges::count_if(placement_.uses().consumers[value], [&](int reader) {
    return graph().nodes[reader].as<Slice>() == nullptr;
  });
  if (node.as<Pool>() != nullptr || node.as<Expectation>() != nullptr ||
      cost(value) > (readers > 1             ? kMostCostToShare
                     : is_only_summed(value) ? kMostCostToSum
                                             : kMostCost))
    write_out(value);
}

bool Planner::is_only_summed(ValueId value) const {
  const std::vector<int>& readers = placement_.uses().consumers[value];
  if (readers.size() != 1 || graph().is_output(value)) return false;
  const Node& reader = graph().nodes[readers[0]];
  if (reader.as<Reduce>() != nullptr) return true;
  const ValueId next = reader.outputs[0];
  const bool reads_each_once =
      reader.as<Concat>() != nullptr ||
      (is_expression(reader) && !blends(reader) && graph().type(next).size() == graph().type(value).size());
  return reads_each_once && is_only_summed(next);
}

void Planner::join_in_place(const Node& node) {
  const std::vector<Place> parts = placement_.parts_of(node);
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const ValueId input = node.inputs[index];
    if (placement_.home(input) != parts[index] && graph().type(input).size() > 0) copy(input, parts[index]);
    if (placement_.reserved(input) == parts[index] && !placement_.home(input))
      placement_.set_home(input, parts[index]);
  }
  placement_.make_home(node.outputs[0], true);
}

void Planner::copy(ValueId value, const Place& to) {
  add(map_step(*this, value, to));
}

void Planner::write_out(ValueId value) {
  const std::optional<Place>& reserved = placement_.reserved(value);
  const Place place =
      reserved ? *reserved : placement_.allocate(graph().shape(value), placement_.format(value));
  copy(value, place);
  placement_.set_home(value, place);
}

void Planner::prepare_rereading(ValueId value) {
  if (cost(value) > kMostCostToReread) write_out(value);
}

Place Planner::as_rows(ValueId value, int axis, const std::vector<DataType>& elements) {
  const auto accepts = [&](DataType element) { return std::ranges::count(elements, element) > 0; };
  const auto serves = [&](const Place& place) { return accepts(place.element) && place.row_pitch(axis); };
  const Format& format = placement_.format(value);
  if (!placement_.view(value) && format.row_axis == axis && accepts(format.element)) write_out(value);
  if (const std::optional<Place> place = placement_.view(value); place && serves(*place)) return *place;
  for (const auto& [copied, place] : row_copies_) {
    if (copied == value && serves(place)) return place;
  }
  Place place = placement_.allocate(graph().shape(value),
                                    {accepts(format.element) ? format.element : elements[0], axis});
  copy(value, place);
  row_copies_.emplace_back(value, place);
  return place;
}

int Planner::cost(ValueId value) {
  if (graph().type(value).size() == 0 || placement_.view(value)) return 1;
  const Node& node = *placement_.producer(value);
  if (node.as<Preprocess>() != nullptr) return kMostCostToShare + 1;
  if (blends(node))
    return 4 * cost(node.inputs[0]) + (node.as<GridSample>() != nullptr ? 2 * cost(node.inputs[1]) : 0) + 10;
  const auto* elementwise = node.as<Elementwise>();
  int total = elementwise != nullptr ? static_cast<int>(elementwise->instructions.size()) : 1;
  for (const ValueId input : node.inputs) {
    if (input != kNoValue && graph().constant(input) == nullptr) total += cost(input);
  }
  return total;
}

}  // namespace boxkiln::cuda
