#pragma once

#include "engine/regions.h"

namespace boxkiln {

/// A graph after all the passes, and what it keeps in FP32 by the names that it has now.
struct LoweredGraph {
  Graph graph;
  KeptTensors kept;
};

/// `scales` may be null.
LoweredGraph lower_graph(const Graph& graph, std::span<const Shape> input_shapes, const KeptTensors& kept,
                         const ScaleTable* scales);

/// Runs the passes, splits the graph into segments for the device and for the host, and compiles them.
/// Runs call `later` for their regions. By default it uses `backend`, which must then outlive them.
std::shared_ptr<const Program> compile_graph(const Graph& graph, std::span<const Shape> input_shapes,
                                             const Backend& backend, const CompileOptions& options,
                                             PlanStore& store, const CompileLater& later = {});

/// The same for a graph that has been through the passes.
std::shared_ptr<const Program> compile_optimized(const Graph& graph, const Backend& backend,
                                                 const CompileOptions& options, PlanStore& store,
                                                 const CompileLater& later = {});

}  // namespace boxkiln
