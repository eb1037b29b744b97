#include "check/batch_check.h"

#include <algorithm>

#include "backend/memory_store.h"
#include "backend/modules.h"
#include "base/convert.h"
#include "check/compare_tensors.h"
#include "check/samples.h"
#include "engine/compile.h"
#include "engine/engine_state.h"
#include "graph/ops/join_images.h"

namespace boxkiln {
namespace {

constexpr std::int64_t kMostImages = 3;
/// Sums may be ordered otherwise in a batch, which can tip a near tie. Mixed-up images spoil far more rows.
constexpr TensorTolerance kTolerance{.stray_rows = 0.25};

/// The graph is the same for every device, and the CPU has no kernels to compile.
std::shared_ptr<const Backend> cpu_if_installed() {
  try {
    return open_backend("cpu");
  } catch (const Error&) {
    return nullptr;
  }
}

/// Pictures are shifted by another amount for each image, and numbers grow.
Tensor varied(const Tensor& sample, std::int64_t image) {
  Tensor tensor = convert(sample, DataType::float64).clone();
  const std::span<double> values = tensor.values<double>();
  std::rotate(values.begin(), values.begin() + image * tensor.size() / 7, values.end());
  for (double& value : values) value *= is_floating(sample.type()) ? 1 + image : 1;
  return convert(tensor, sample.type());
}

std::vector<Tensor> different_images(const Engine& engine, std::int64_t batch) {
  std::vector<Tensor> inputs = sample_inputs(engine);
  for (const std::size_t index : engine.state().rebatched_inputs()) {
    const Tensor sample = share_of_image(inputs[index], 0, inputs[index].shape()[0]);
    std::vector<Tensor> images;
    for (std::int64_t image = 0; image < batch; ++image) images.push_back(varied(sample, image));
    inputs[index] = JoinImages().evaluate(images)[0];
  }
  return inputs;
}

void check_on(const Engine& engine, const Graph& batched, Tensors inputs) {
  const EngineState& state = engine.state();
  const std::shared_ptr<const Backend> cpu = cpu_if_installed();
  MemoryStore store;
  const auto runner_for = [&](const Graph& graph, Tensors tensors) {
    return compile_graph(graph, shapes_of(tensors), cpu ? *cpu : state.backend(), {.tune = false}, store)
        ->make_runner();
  };
  std::unique_ptr<Runner> single;
  const std::vector<Tensor> wanted = run_each_image(engine, inputs, [&](Tensors image) {
    if (!single) single = runner_for(state.graph(), image);
    return single->run(image);
  });
  const std::unique_ptr<Runner> together = runner_for(batched, inputs);
  for (const TensorComparison& output : compare_outputs(state.graph(), state.batch_of(shapes_of(inputs)),
                                                        wanted, together->run(inputs), kTolerance)) {
    if (output.passed) continue;
    fail_unsupported(
        "it cannot be re-batched: output '{}' is not that of single runs ({}); export it with a "
        "free batch axis",
        output.name, output.note);
  }
}

}  // namespace

void check_rebatching(const Engine& engine) {
  const EngineState& state = engine.state();
  if (state.rebatched_inputs().empty()) return;
  const std::int64_t most = engine.inputs()[state.rebatched_inputs()[0]].max_shape[0];
  const std::vector<Tensor> inputs = different_images(engine, std::min(most, kMostImages));
  const Graph batched = state.graph_for(shapes_of(inputs));
  with_subject(state.name(), [&] { check_on(engine, batched, inputs); });
}

void check_batched_graph(const Engine& engine, const Graph& batched, std::int64_t batch) {
  check_on(engine, batched, different_images(engine, batch));
}

std::vector<Tensor> inputs_of_image(const Engine& engine, Tensors inputs, std::int64_t image) {
  const std::int64_t batch = engine.state().batch_of(shapes_of(inputs));
  std::vector<Tensor> own(inputs.begin(), inputs.end());
  for (const std::size_t index : engine.state().rebatched_inputs())
    own[index] = share_of_image(inputs[index], image, batch);
  return own;
}

std::vector<Tensor> run_each_image(const Engine& engine, Tensors inputs, const NetworkRun& run) {
  const std::int64_t batch = engine.state().batch_of(shapes_of(inputs));
  if (engine.state().rebatched_inputs().empty() || batch == 1) return run(inputs);
  std::vector<std::vector<Tensor>> parts(engine.state().graph().outputs.size());
  for (std::int64_t image = 0; image < batch; ++image) {
    const std::vector<Tensor> results = run(inputs_of_image(engine, inputs, image));
    for (std::size_t port = 0; port < parts.size(); ++port) parts[port].push_back(results[port].clone());
  }
  std::vector<Tensor> outputs;
  for (const std::vector<Tensor>& images : parts) outputs.push_back(JoinImages().evaluate(images)[0]);
  return outputs;
}

}  // namespace boxkiln
