#pragma once

#include "boxkiln/engine.h"
#include "graph/graph.h"

namespace boxkiln {

/// Throws unless the engine's re-batched graph gives, for different made-up inputs, what the model gives for
/// each of them alone. It does nothing for an engine that is not re-batched.
void check_rebatching(const Engine& engine);

/// The same for `batched`, which is to be the engine's graph for `batch` images of the sample shapes.
void check_batched_graph(const Engine& engine, const Graph& batched, std::int64_t batch);

/// The inputs for one image of a re-batched engine's batch; for any other engine, all of them.
std::vector<Tensor> inputs_of_image(const Engine& engine, Tensors inputs, std::int64_t image);

using NetworkRun = std::function<std::vector<Tensor>(Tensors)>;

/// What a re-batched engine should give: the results of `run` for each image alone, joined.
std::vector<Tensor> run_each_image(const Engine& engine, Tensors inputs, const NetworkRun& run);

}  // namespace boxkiln
