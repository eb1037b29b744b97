#pragma once

#include "backend/cuda/plan/planner.h"

// One function for each kind of step.
namespace boxkiln::cuda {

/// Below this many multiply-adds a launch's latency is all that counts, and loading a library cannot pay.
inline constexpr std::int64_t kLeastLibraryWork = 32'000'000;

/// Computes a value into a place, one pack for each thread.
Step map_step(Planner& planner, ValueId value, const Place& to);

Step reduce_step(Planner& planner, const Node& node);
Step arg_reduce_step(Planner& planner, const Node& node);
Step softmax_step(Planner& planner, const Node& node);
Step layer_norm_step(Planner& planner, const Node& node);
Step top_k_step(Planner& planner, const Node& node);

Step bounded_nms_step(Planner& planner, const Node& node);
Step select_boxes_step(Planner& planner, const Node& node);

Step matmul_step(Planner& planner, const Node& node);
Step attention_step(Planner& planner, const Node& node);
/// Conv, ConvTranspose and Dense.
Step layer_step(Planner& planner, const Node& node);

}  // namespace boxkiln::cuda
