#pragma once

#include <random>

#include "cpu/cpu_sketch.h"

namespace boxkiln::testing {

inline constexpr Activation kActivations[] = {
    {Function::relu},           {Function::leaky_relu, 0.1F},
    {Function::clip, -0.5F, 1}, {Function::hard_swish, 0.2F, 0.5F},
    {Function::silu},           {Function::sigmoid},
    {Function::tanh},           {Function::hard_sigmoid, 0.2F, 0.4F},
    {Function::mish},           {Function::gelu},
    {Function::gelu_tanh},      {Function::elu, 0.7F},
    {Function::softplus}};

/// Kernels choose their paths by size, so their tests draw many sizes from a fixed seed.
class DrawnCases : public CpuTest {
 protected:
  template <class Case>
  void repeat(int count, Case run_case) {
    for (int index = 0; index < count && !HasFailure(); ++index) {
      SCOPED_TRACE(text("case {}", index));
      static_cast<Sketch&>(*this) = {};
      run_case();
    }
  }
  std::int64_t between(std::int64_t low, std::int64_t high) { return low + generator_() % (high - low + 1); }
  std::int64_t one_of(const Shape& choices) { return choices[generator_() % choices.size()]; }
  bool maybe() { return between(0, 1) == 1; }
  Window some_window(std::int64_t kernel) {
    const auto pad = [&] { return one_of({kernel / 2, kernel / 2, between(0, kernel - 1)}); };
    return {.kernel = {kernel, kernel},
            .strides = {between(1, 2), one_of({1, 1, 2, 2, 3})},
            .dilations = {between(1, 2), one_of({1, 1, 1, 2})},
            .pads = {pad(), pad(), pad(), pad()}};
  }
  Activation some_activation() {
    return kActivations[maybe() ? between(0, 3) : between(0, std::ssize(kActivations) - 1)];
  }

 private:
  std::mt19937 generator_{1};
};

}  // namespace boxkiln::testing
