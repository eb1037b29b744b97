#pragma once

#include <array>

#include "graph/op.h"

namespace boxkiln {

/// What one element becomes. Engine files store these numbers, so new ones go last.
enum class Function {
  identity,
  cast,  ///< Floats truncate towards zero.
  neg,
  abs,
  sign,
  floor,
  ceil,
  round,  ///< Halves go to even. It also clips to [alpha, beta] if alpha < beta.
  reciprocal,
  sqrt,
  exp,
  log,
  sin,
  cos,
  tanh,
  erf,
  sigmoid,
  relu,
  leaky_relu,  ///< alpha * x below zero.
  elu,         ///< alpha * (exp(x) - 1) below zero.
  softplus,
  clip,          ///< min(max(x, alpha), beta).
  hard_sigmoid,  ///< alpha * x + beta, clipped to [0, 1].
  hard_swish,    ///< x * hard_sigmoid(x), with the same alpha and beta.
  silu,
  mish,
  gelu,
  gelu_tanh,
  logical_not,
  is_nan,
  add,
  sub,
  mul,
  div,  ///< Integers truncate towards zero, and give 0 when divided by 0.
  pow,
  min,
  max,
  mod,   ///< The sign of the divisor.
  fmod,  ///< The sign of the dividend.
  prelu,
  equal,
  less,
  less_equal,
  greater,
  greater_equal,
  logical_and,
  logical_or,
  logical_xor,
  where,  ///< Condition, then, else.
  asin,
  acos,
  atan,
  sinh,
  cosh,
  asinh,
  acosh,
  atanh,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,  ///< Bits that leave the element are lost, however far they go.
  shift_right,
};

std::string_view name_of(Function function);
int arity_of(Function function);

/// A function of one float.
struct Activation {
  Function function = Function::identity;
  float alpha = 0;
  float beta = 0;

  bool operator==(const Activation&) const = default;
  explicit operator bool() const { return function != Function::identity; }
  float operator()(float x) const;
};

/// One function over broadcast inputs, as models hold it. The passes turn each into an Elementwise.
struct Pointwise final : Op {
  BOXKILN_OP(Pointwise);
  Pointwise() = default;
  explicit Pointwise(Function function, float alpha = 0, float beta = 0)
      : function(function), alpha(alpha), beta(beta) {}
  void fields(FieldVisitor& visit) override;

  Function function = Function::identity;
  float alpha = 0;
  float beta = 0;
  DataType to = DataType::float32;  ///< For a cast.
};

/// A chain of functions over broadcast inputs. Registers hold the inputs, then each instruction's result;
/// the last one is the output. Only passes make it, so it is never stored.
struct Elementwise final : Op {
  BOXKILN_OP(Elementwise);

  struct Instruction {
    Function function = Function::identity;
    std::array<int, 3> registers{-1, -1, -1};
    float alpha = 0;
    float beta = 0;
    DataType result = DataType::float32;
  };
  std::vector<Instruction> instructions;
};

}  // namespace boxkiln
