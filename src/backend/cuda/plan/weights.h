#pragma once

#include "backend/cuda/plan/plan.h"

namespace boxkiln::cuda {

/// A layer's channels as the model has them.
struct Channels {
  std::int64_t groups = 1;
  std::int64_t inputs = 0;  ///< Of one group.
  std::int64_t outputs = 0;
};

/// As [output][tap][input] in int8 or the data's element type, which is also what cuDNN and cuBLASLt take.
/// As [tap][channel] in FP32 if depthwise.
Tensor pack_weights(const Tensor& weights, const Channels& channels, const Layer& layer);

}  // namespace boxkiln::cuda
