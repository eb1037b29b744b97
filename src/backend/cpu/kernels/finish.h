#pragma once

#include "backend/cpu/kernels/functions.h"

// The end of every layer's tile: the epilogue, and the stores.
namespace boxkiln::cpu::BOXKILN_ISA {

template <int kCount, class Change>
BOXKILN_INLINE void change_all(Vec (&sums)[kCount], Change change) {
  BOXKILN_UNROLL
  for (int index = 0; index < kCount; ++index) sums[index] = change(sums[index]);
}

void activate(const Activation& activation, Vec* values, Index count);

/// Works on vectors in memory, so that every tile shares one copy of the rarer cases.
void finish_slowly(const Epilogue& epilogue, Vec* sums, const Vec* residuals, int count);

/// `residual(i)` and `output(i)` give the address that belongs to sum i; `lanes` of each are used.
template <int kCount, class Residual, class Output>
BOXKILN_INLINE void finish(const Layer& layer, Vec (&sums)[kCount], Index lanes, Residual residual,
                           Output output) {
  const Epilogue& epilogue = layer.epilogue;
  const bool has_residual = layer.residual.data != nullptr;
  const bool is_simple = lanes >= kLanes && (!epilogue.last || epilogue.last.function == Function::relu);
  const auto apply = [&](auto function) __attribute__((always_inline)) {
    change_all(sums, function);
  };
  if (!is_simple || (epilogue.first && !with_cheap_function(epilogue.first, apply))) {
    Vec spilled[kCount];
    Vec residuals[kCount];
    BOXKILN_UNROLL
    for (int index = 0; index < kCount; ++index) spilled[index] = sums[index];
    for (int index = 0; has_residual && index < kCount; ++index)
      residuals[index] = load(residual(index), lanes);
    finish_slowly(epilogue, spilled, has_residual ? residuals : nullptr, kCount);
    if (lanes < kLanes) {
      for (int index = 0; index < kCount; ++index) store(output(index), spilled[index], lanes);
      return;
    }
    BOXKILN_UNROLL
    for (int index = 0; index < kCount; ++index) store(output(index), spilled[index]);
    return;
  }
  if (epilogue.scale != 1 || epilogue.shift != 0) {
    change_all(sums, [&](Vec x) { return x * epilogue.scale + epilogue.shift; });
  }
  if (has_residual) {
    BOXKILN_UNROLL
    for (int index = 0; index < kCount; ++index) sums[index] += load(residual(index));
  }
  if (epilogue.last) change_all(sums, [](Vec x) { return max(Vec{}, x); });
  BOXKILN_UNROLL
  for (int index = 0; index < kCount; ++index) store(output(index), sums[index]);
}

}  // namespace boxkiln::cpu::BOXKILN_ISA
