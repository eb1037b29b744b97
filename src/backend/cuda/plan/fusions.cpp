#include "backend/cuda/plan/fusions.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"

namespace boxkiln::cuda {
namespace {

constexpr int kTacticsWanted = 4;
constexpr std::int64_t kMostKernelExtent = 7;
/// The first layer's sum is unrolled.
constexpr std::int64_t kMostExpandTerms = 512;

bool is_plain_half_layer(const Layer& layer) {
  return layer.data.element == DataType::float16 && !layer.has_levels() && !layer.transposed &&
         layer.groups == 1 && layer.window.dilations == Shape{1, 1};
}

bool may_be_middle(const Layer& layer) {
  const WindowGeometry& window = layer.window;
  return layer.depthwise && is_plain_half_layer(layer) && window.strides[0] == window.strides[1] &&
         window.strides[0] <= 2 && std::ranges::max(window.kernel) <= kMostKernelExtent;
}

bool may_be_first(const Layer& layer) {
  return !layer.depthwise && is_plain_half_layer(layer) && layer.window.strides == Shape{1, 1} &&
         layer.taps() * layer.inputs <= kMostExpandTerms;
}

/// For each step, the layer whose whole result only it reads, as its data; or -1.
std::vector<int> find_private_sources(const Plan& plan) {
  std::vector<std::vector<std::pair<int, int>>> uses(plan.buffers.size());
  for (int index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    for (int argument = 0; argument < step.arguments.size(); ++argument) {
      const bool is_placeholder = step.layer && argument == kResidual && step.layer->residual.pitch == 0;
      if (!is_placeholder) uses[step.arguments[argument].buffer].emplace_back(index, argument);
    }
  }
  std::vector<int> sources(plan.steps.size(), -1);
  for (std::size_t buffer = 0; buffer < uses.size(); ++buffer) {
    const auto& use = uses[buffer];
    if (plan.buffers[buffer].space != Space::arena || use.size() != 2 || use[0].second != kOutput ||
        use[1].second != kData)
      continue;
    const Step& writer = plan.steps[use[0].first];
    const Step& reader = plan.steps[use[1].first];
    if (!writer.layer || !reader.layer) continue;
    const Layer& from = *writer.layer;
    const Layer& to = *reader.layer;
    if (from.residual.pitch == 0 && from.batch == to.batch && from.window.output == to.window.input &&
        from.outputs == to.inputs && from.output.pitch == to.data.pitch &&
        writer.arguments[kOutput].offset == reader.arguments[kData].offset) {
      sources[use[1].first] = use[0].first;
    }
  }
  return sources;
}

Step fuse(const Plan& plan, const std::vector<int>& parts, const Target& target) {
  const Step& last = plan.steps[parts.back()];
  const FusedLayers layers = layers_of(plan, parts);
  Step step{last.info, last.arguments, fused_kernels(layers, target, kTacticsWanted)};
  step.arguments[kData] = plan.steps[parts[0]].arguments[kData];
  if (layers.project.residual.pitch == 0) step.arguments[kResidual] = step.arguments[kData];
  for (auto part = parts.rbegin() + 1; part != parts.rend(); ++part) {
    const Step& earlier = plan.steps[*part];
    const Layer& layer = earlier.layer.value();
    step.arguments.insert(step.arguments.end(), {earlier.arguments[kWeights], earlier.arguments[kBias]});
    step.info.op = text("{}, {}", earlier.info.op, step.info.op);
    step.info.multiply_adds += earlier.info.multiply_adds;
    // The tensor between two parts is neither written nor read.
    step.info.bytes +=
        earlier.info.bytes - 2 * layer.pixels() * layer.real_outputs * size_of(layer.output.element);
  }
  // The kernel's parameter always has room for a first layer.
  step.arguments.resize(kLibraryBias + 5, step.arguments[kBias]);
  return step;
}

}  // namespace

FusedLayers layers_of(const Plan& plan, const std::vector<int>& parts) {
  const auto from_end = [&](int back) { return plan.steps[parts[parts.size() - back]].layer; };
  return {parts.size() == 3 ? from_end(3) : std::nullopt, from_end(2).value(), from_end(1).value()};
}

std::vector<Fusion> find_fusions(const Plan& plan, const Target& target) {
  const std::vector<int> sources = find_private_sources(plan);
  const auto layer = [&](int step) -> const Layer& { return plan.steps[step].layer.value(); };
  std::vector<Fusion> fusions;
  const auto offer = [&](const std::vector<int>& parts) {
    Step step = fuse(plan, parts, target);
    if (!step.kernels.empty()) fusions.push_back({parts, std::move(step)});
  };
  for (int last = 0; last < plan.steps.size(); ++last) {
    const int middle = sources[last];
    if (middle < 0 || !layer(last).pointwise() || !is_plain_half_layer(layer(last)) ||
        !may_be_middle(layer(middle)))
      continue;
    offer({middle, last});
    if (const int first = sources[middle]; first >= 0 && may_be_first(layer(first)))
      offer({first, middle, last});
  }
  return fusions;
}

void apply_fusions(Plan& plan, std::span<const double> gains) {
  std::vector<int> best_first(gains.size());
  std::iota(best_first.begin(), best_first.end(), 0);
  std::ranges::stable_sort(best_first, std::greater{}, [&](int index) { return gains[index]; });
  enum class Fate { kept, replaced, dropped };
  std::vector<Fate> fates(plan.steps.size(), Fate::kept);
  for (const int index : best_first) {
    Fusion& fusion = plan.fusions[index];
    if (gains[index] <= 0 ||
        std::ranges::any_of(fusion.parts, [&](int part) { return fates[part] != Fate::kept; }))
      continue;
    for (const int part : fusion.parts) fates[part] = Fate::dropped;
    fates[fusion.parts.back()] = Fate::replaced;
    plan.steps[fusion.parts.back()] = std::move(fusion.step);
  }
  std::vector<Step> steps;
  for (std::size_t index = 0; index < fates.size(); ++index) {
    if (fates[index] != Fate::dropped) steps.push_back(std::move(plan.steps[index]));
  }
  plan.steps = std::move(steps);
  plan.fusions.clear();
}

}  // namespace boxkiln::cuda
