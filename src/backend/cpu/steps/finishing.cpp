#include "backend/cpu/steps/finishing.h"

#include <cmath>

#include "backend/cpu/steps/steps.h"
#include "base/convert.h"
#include "graph/ops/layer.h"

namespace boxkiln::cpu {
namespace {

using enum FinishPass::Field;

/// A pass with its constants.
struct Pass : FinishPass {
  explicit Pass(Index filters) {
    constexpr float kNeutral[] = {1, 0, 0, -INFINITY, INFINITY};
    for (int field = 0; field < kFields; ++field) fields[field].assign(filters, kNeutral[field]);
  }

  std::array<std::vector<float>, kFields> fields;
  bool is_clipped = false;
};

/// Follows an epilogue from the sums onwards, folding as much as it can into each pass.
class PassWriter {
 public:
  PassWriter(std::vector<float> scales, std::vector<float> bias) : passes{Pass(std::ssize(bias))} {
    passes[0].fields[kGain] = std::move(scales);
    passes[0].fields[kOffset] = std::move(bias);
  }

  void activate(const Activation& activation) {
    const bool is_relu = activation.function == Function::relu;
    if (is_relu || (activation.function == Function::clip && activation.alpha <= activation.beta)) {
      Pass& pass = linear_pass();
      std::ranges::fill(pass.fields[kLow], is_relu ? 0 : activation.alpha);
      std::ranges::fill(pass.fields[kHigh], is_relu ? INFINITY : activation.beta);
      pass.is_clipped = true;
    } else if (activation) {
      passes.back().activation = activation;
      passes.emplace_back(filters());
    }
  }

  void scale(float scale, float shift) {
    if (scale == 1 && shift == 0) return;
    Pass& pass = linear_pass();
    for (float& gain : pass.fields[kGain]) gain *= scale;
    for (float& offset : pass.fields[kOffset]) offset = offset * scale + shift;
  }

  void add_residual(float step, int zero) {
    Pass& pass = linear_pass();
    pass.adds_residual = true;
    std::ranges::fill(pass.fields[kResidualGain], step);
    for (float& offset : pass.fields[kOffset]) offset -= static_cast<float>(zero) * step;
  }

  void quantize(const std::vector<float>& steps, const Levels& levels) {
    for (Index filter = 0; filter < filters(); ++filter) {
      auto& fields = passes.back().fields;
      for (std::vector<float>& field : fields) field[filter] /= steps[filter];
      for (const int bound : {kLow, kHigh}) {
        fields[bound][filter] = std::clamp<float>(fields[bound][filter], levels.lowest() - levels.zero,
                                                  levels.highest() - levels.zero);
      }
    }
  }

  std::vector<Pass> passes;

 private:
  Index filters() const { return std::ssize(passes[0].fields[kGain]); }
  Pass& linear_pass() { return passes.back().is_clipped ? passes.emplace_back(filters()) : passes.back(); }
};

/// All the positions of a channels-last tensor as one row.
View as_one_row(const View& view) {
  if (!view) return {};
  const Index channels = view.shape[1];
  return {
      view.buffer, view.offset, view.element, {1, channels, 1, view.size() / channels}, {0, 1, 0, channels}};
}

}  // namespace

std::vector<float> for_each_filter(const Graph& graph, const Node& node, LayerInput input, float absent) {
  const Tensor* given = graph.constant(node.input(input));
  std::vector<float> values = given != nullptr ? to_floats(*given) : std::vector{absent};
  const float first = values.front();
  values.resize(graph.shape(node.inputs[kLayerWeights])[0], first);
  return values;
}

Finishing::Finishing(Builder& builder, const Node& node, const Epilogue& epilogue, View output, View residual)
    : output_(std::move(output)),
      residual_(std::move(residual)),
      output_zero_(epilogue.levels.output.value_or(Levels{}).zero) {
  const Graph& graph = builder.graph;
  const LayerLevels& levels = epilogue.levels;
  const Index filters = output_.shape[1];
  PassWriter writer(
      for_each_filter(graph, node, kLayerScales, 1),
      multiplies_levels(node) ? for_each_filter(graph, node, kLayerBias, 0) : std::vector<float>(filters));
  writer.activate(epilogue.first);
  writer.scale(epilogue.scale, epilogue.shift);
  if (residual_) {
    writer.add_residual(
        levels.residual_step,
        levels.residual_zero + (is_eight_bit(residual_.element) ? sign_bit(residual_.element) : 0));
  }
  writer.activate(epilogue.last);
  if (levels.output) writer.quantize(for_each_filter(graph, node, kLayerOutputSteps, 1), *levels.output);

  const Index lanes = lanes_of(best_isa());
  field_size_ = round_up(filters, lanes) + lanes;
  std::vector<float> constants;
  for (const Pass& pass : writer.passes) {
    passes_.push_back({pass.adds_residual, pass.activation});
    for (const std::vector<float>& field : pass.fields) {
      constants.insert(constants.end(), field.begin(), field.end());
      constants.resize(round_up(std::ssize(constants), field_size_));
    }
  }
  constants_ = builder.add_aligned(constants);
}

Finish Finishing::bound(const Task& task) const {
  return {passes_,
          task.data(constants_),
          field_size_,
          task.any_pictures(residual_),
          task.any_pictures(output_),
          output_zero_,
          output_.shape[2],
          output_.shape[3]};
}

void add_finishing_step(Builder& builder, const Node& node, const Epilogue& epilogue, const View& sums) {
  const Order order = channels_last(sums.rank());
  const View residual = as_one_row(builder.dense(node.input(kLayerResidual), order));
  const View output = as_one_row(builder.place_dense(node.outputs[0], order));
  const Finishing finishing(builder, node, epilogue, output, residual);
  const Index filters = output.shape[1];
  const Index pixels = output.shape[3];
  const auto run = [=](const Task& task) {
    const Interval share = task.share(pixels);
    execute(FinishJob{
        finishing.bound(task), task.data(sums) + share.begin * filters, filters, share, {0, filters}});
  };
  builder.add({kernel_tactic("epilogue"),
               {sums, residual, output},
               builder.tasks_for(0.5 * sums.size(), pixels),
               run});
}

}  // namespace boxkiln::cpu
