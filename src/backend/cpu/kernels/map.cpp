#include "backend/cpu/kernels/finish.h"

namespace boxkiln::cpu {
namespace BOXKILN_ISA {
namespace {

Vec truth(Ints mask) {
  return mask ? splat(1) : Vec{};
}

Vec square_root(Vec x) {
  float lanes[kLanes];
  store(lanes, x);
  for (float& lane : lanes) lane = __builtin_sqrtf(lane);
  return load(lanes);
}

/// Calls `action` with the vector form of a function of one operand.
template <class Action>
BOXKILN_INLINE void with_function(const Activation& activation, Action action) {
  if (with_cheap_function(activation, action)) return;
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  switch (activation.function) {
    case Function::identity:
    case Function::cast:
      return action([](Vec x) { return x; });
    case Function::neg:
      return action([](Vec x) { return -x; });
    case Function::abs:
      return action([](Vec x) { return abs(x); });
    case Function::round:
      if (alpha < beta) return action([=](Vec x) { return round(clip(x, alpha, beta)); });
      return action([](Vec x) { return round(x); });
    case Function::reciprocal:
      return action([](Vec x) { return 1.0F / x; });
    case Function::sqrt:
      return action([](Vec x) { return square_root(x); });
    case Function::exp:
      return action([](Vec x) { return exp(x); });
    case Function::tanh:
      return action([](Vec x) { return tanh(x); });
    case Function::erf:
      return action([](Vec x) { return erf(x); });
    case Function::sigmoid:
      return action([](Vec x) { return gated(splat(1), x); });
    case Function::silu:
      return action([](Vec x) { return gated(x, x); });
    case Function::mish:
      return action([](Vec x) { return mish(x); });
    case Function::elu:
      return action([=](Vec x) { return x < 0.0F ? alpha * (quick_exp(x) - 1.0F) : x; });
    case Function::hard_sigmoid:
      return action([=](Vec x) { return clip(x * alpha + beta, 0, 1); });
    case Function::gelu:
      return action([](Vec x) { return 0.5F * x * (1.0F + erf(x * (1 / std::numbers::sqrt2_v<float>))); });
    case Function::gelu_tanh:
      return action([](Vec x) { return gated(x, 1.59576912F * (x + 0.044715F * x * x * x)); });
    case Function::logical_not:
      return action([](Vec x) { return truth(x == 0.0F); });
    default:
      return action([&](Vec x) {
        for (int lane = 0; lane < kLanes; ++lane) x[lane] = activation(x[lane]);
        return x;
      });
  }
}

/// The same for two operands, saying whether the function has two.
template <class Action>
BOXKILN_INLINE bool with_binary_function(Function function, Action action) {
  const auto call = [&](auto binary) {
    action(binary);
    return true;
  };
  switch (function) {
    case Function::add:
      return call([](Vec a, Vec b) { return a + b; });
    case Function::sub:
      return call([](Vec a, Vec b) { return a - b; });
    case Function::mul:
    case Function::logical_and:
      return call([](Vec a, Vec b) { return a * b; });
    case Function::div:
      return call([](Vec a, Vec b) { return a / b; });
    case Function::min:
      return call([](Vec a, Vec b) { return b != b ? b : min(b, a); });  // NOLINT(misc-redundant-expression)
    case Function::max:
    case Function::logical_or:
      return call([](Vec a, Vec b) { return b != b ? b : max(b, a); });  // NOLINT(misc-redundant-expression)
    case Function::prelu:
      return call([](Vec a, Vec b) { return a < 0.0F ? a * b : a; });
    case Function::equal:
      return call([](Vec a, Vec b) { return truth(a == b); });
    case Function::less:
      return call([](Vec a, Vec b) { return truth(a < b); });
    case Function::less_equal:
      return call([](Vec a, Vec b) { return truth(a <= b); });
    case Function::greater:
      return call([](Vec a, Vec b) { return truth(a > b); });
    case Function::greater_equal:
      return call([](Vec a, Vec b) { return truth(a >= b); });
    case Function::logical_xor:
      return call([](Vec a, Vec b) { return truth(a != b); });
    case Function::pow:
      return call([](Vec a, Vec b) {
        for (int lane = 0; lane < kLanes; ++lane) a[lane] = __builtin_powf(a[lane], b[lane]);
        return a;
      });
    default:
      return false;
  }
}

template <class Compute, class... Operands>
void map(const MapJob& job, Compute compute, Operands... operands) {
  float* output = job.output;
  for_vectors(
      job.count, [&](Index at, Index count) __attribute__((always_inline)) {
        store(output + at, compute(load(operands + at, count)...), count);
      });
}

void run(const MapJob& job) {
  const auto& from = job.operands;
  if (job.function.function == Function::where) {
    return map(
        job, [](Vec condition, Vec a, Vec b) { return condition != 0.0F ? a : b; }, from[0], from[1],
        from[2]);
  }
  if (with_binary_function(job.function.function, [&](auto binary) { map(job, binary, from[0], from[1]); }))
    return;
  with_function(job.function, [&](auto unary) { map(job, unary, from[0]); });
}

}  // namespace

void activate(const Activation& activation, Vec* values, Index count) {
  if (!activation) return;
  with_function(activation, [&](auto function) {
    for (Index index = 0; index < count; ++index) values[index] = function(values[index]);
  });
}

void finish_slowly(const Epilogue& epilogue, Vec* sums, const Vec* residuals, int count) {
  activate(epilogue.first, sums, count);
  if (epilogue.scale != 1 || epilogue.shift != 0) {
    for (int index = 0; index < count; ++index) sums[index] = sums[index] * epilogue.scale + epilogue.shift;
  }
  for (int index = 0; residuals != nullptr && index < count; ++index) sums[index] += residuals[index];
  activate(epilogue.last, sums, count);
}

}  // namespace BOXKILN_ISA

BOXKILN_KERNEL(MapJob)

}  // namespace boxkiln::cpu
