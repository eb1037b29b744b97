#pragma once

#include "graph/op.h"
#include "graph/ops/levels.h"

// The second input of both is a constant of positive float32 steps that broadcasts to the first.
// Only passes make them.
namespace boxkiln {

/// From float32 to the nearest levels.
struct Quantize final : Op {
  BOXKILN_OP(Quantize);
  Quantize() = default;
  explicit Quantize(Levels levels) : levels(levels) {}

  Levels levels;
};

/// From int8 or uint8 levels to float32.
struct Dequantize final : Op {
  BOXKILN_OP(Dequantize);
  Dequantize() = default;
  explicit Dequantize(int zero) : zero(zero) {}

  int zero = 0;
};

}  // namespace boxkiln
