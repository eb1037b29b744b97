#include "backend/cuda/plan/attention.h"
#include "backend/cuda/plan/kernel_writer.h"
#include "backend/cuda/plan/steps.h"

namespace boxkiln::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kQueriesOfWarp = 16;
constexpr int kKeysAtOnce = 32;
/// Enough to hide the latency of their loads.
constexpr int kWarpsToFill = 16;

}  // namespace

Step attention_step(Planner& planner, const Node& node) {
  const Attention& op = *node.as<Attention>();
  bool half = planner.placement().math_of(node) == Precision::fp16;
  for (int index = 0; index < node.inputs.size(); ++index) {
    // Each query is read once.
    if (index != Attention::kQueries) planner.prepare_rereading(node.inputs[index]);
    if (index < Attention::kOperands) half &= !planner.placement().needs_fp32(node.inputs[index]);
  }
  const std::int64_t queries = op.scores_shape.end()[-2];
  const std::int64_t keys = op.scores_shape.back();
  const std::int64_t depth = planner.graph().shape(node.inputs[Attention::kQueries]).back();
  const std::int64_t channels = op.output_shape.back();
  const std::int64_t batch = element_count(op.scores_shape) / (queries * keys);

  KernelWriter writer(planner.placement());
  writer.include("attention.cuh");
  const auto reader = [&](int input, const Shape& shape, bool transposed, int width) {
    const Index index =
        transposed ? matrix_index(shape, "channel", "line") : matrix_index(shape, "line", "channel");
    const Lanes lanes{static_cast<int>(shape.size()) - (transposed ? 2 : 1), width};
    return text("[&](int batch, int line, int channel) {{ return {}; }}",
                writer.read_broadcast(node.inputs[input], index, lanes));
  };
  std::vector<std::string> functions{reader(Attention::kQueries, op.scores_shape, false, kChannelPack),
                                     reader(Attention::kKeys, op.scores_shape, true, kChannelPack),
                                     reader(Attention::kValues, op.output_shape, false, kChannelPack / 2)};
  std::vector<std::string> registers;
  for (std::size_t input = Attention::kOperands; input < node.inputs.size(); ++input)
    registers.push_back(
        writer.read_broadcast(node.inputs[input], matrix_index(op.logits_shape, "row", "column")) + "[0]");
  registers.insert(registers.begin() + op.scores_at, "score");
  const std::string logits = instructions_source(op.logits, registers);
  functions.push_back(text("[&](int batch, int row, int column, float score) {{\n{}return {};\n}}", logits,
                           registers.back()));
  functions.push_back(
      text("[&](int batch, int row, int channel, auto pack) {{ {}; }}",
           writer.write(planner.placement().make_home(node.outputs[0], false),
                        matrix_index(op.output_shape, "row", "channel"),
                        {static_cast<int>(op.output_shape.size()) - 1, kChannelPack}, "pack")));

  int key_warps = 1;
  while (key_warps < kWarps && key_warps * kKeysAtOnce < keys &&
         batch * ceil_div(queries, kQueriesOfWarp) * key_warps <
             kWarpsToFill * planner.target().multiprocessors) {
    key_warps *= 2;
  }
  const std::string sizes = constants_source({{"Queries", queries},
                                              {"Keys", keys},
                                              {"Depth", depth},
                                              {"Values", channels},
                                              {"Half", half},
                                              {"KeyWarps", key_warps},
                                              {"ZeroesBlankRows", op.zeroes_blank_rows}});
  writer.declare(text("struct Sizes {{\n{}}};\n", sizes));
  Step step = writer.finish(node.name, "Attention",
                            {text("{} warps a query", key_warps), "",
                             batch * ceil_div(queries, kQueriesOfWarp * kWarps / key_warps), kWarps * 32},
                            text("attention<Sizes>({});\n", join(functions, ",\n")));
  if (half) step.info.precision = name_of(Precision::fp16);
  step.info.multiply_adds = element_count(op.scores_shape) * (depth + channels);
  return step;
}

}  // namespace boxkiln::cuda
