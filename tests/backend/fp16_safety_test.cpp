#include "backend/fp16_safety.h"

#include <cmath>

#include "build/source.h"
#include "engine/kept_in_fp32.h"
#include "graph/interpreter.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/op_cases/table.h"
#include "support/small_model.h"

namespace boxkiln::testing {
namespace {

/// A network that plain FP16 gets wrong.
struct Trap {
  std::string name;
  Hazard hazard;
  std::function<ValueId(Sketch&)> write;
};

void PrintTo(const Trap& trap, std::ostream* out) {
  *out << trap.name;
}

ValueId features(Sketch& s, float magnitude) {
  return s.add(Conv(), {s.input({1, 8, 5, 5}), s.weights({16, 8, 1, 1}, magnitude)});
}

ValueId layer(Sketch& s, ValueId data, float magnitude) {
  return s.add(Conv(), {data, s.weights({8, s.graph.shape(data)[1], 1, 1}, magnitude)});
}

Trap growing(const std::string& name, Function function) {
  return {name, Hazard::exponentials, [function](Sketch& s) {
            return layer(s, s.apply(function, {s.input({1, 8, 5, 5}, 12)}), 3e-4F);
          }};
}

std::vector<Trap> traps() {
  return {
      {"square", Hazard::sums,
       [](Sketch& s) {
         const ValueId x = features(s, 200);
         return layer(s, product(s, x, x), 3e-4F);
       }},
      {"square_then_pool", Hazard::sums,
       [](Sketch& s) {
         const ValueId squares = s.apply(Function::pow, {features(s, 200), s.number(2)});
         return layer(s, pool(s, squares, Pool::Mode::average, square_window(3)), 3e-4F);
       }},
      {"long_sum", Hazard::sums,
       [](Sketch& s) {
         const ValueId terms = s.apply(Function::abs, {s.input({4, 16, 500}, 400)});
         return linear(s, reduce(s, terms, Reduce::Mode::sum, {2}, false), 8);
       }},
      growing("exponential", Function::exp),
      growing("hyperbolic_sine", Function::sinh),
      growing("hyperbolic_cosine", Function::cosh),
      {"large_addend", Hazard::constants,
       [](Sketch& s) {
         return layer(s, sum(s, s.input({1, 8, 5, 5}), s.weights({5, 5}, 1e5F)), 3e-4F);
       }},
      {"large_weights", Hazard::constants, [](Sketch& s) { return layer(s, features(s, 1e5F), 3e-4F); }},
      {"tiny_weights", Hazard::constants, [](Sketch& s) { return layer(s, features(s, 1e-8F), 1); }},
  };
}

std::map<Hazard, std::vector<std::string>> kept_by(const Sketch& sketch, BuildOptions options = {}) {
  options.precision = Precision::fp16;
  return kept_in_fp32(make_engine(sketch.graph, options).state(), shapes_of(sketch.inputs));
}

/// The largest error, over the largest result.
float error_on_gpu(const Sketch& sketch, BuildOptions options = {}) {
  options.precision = Precision::fp16;
  const std::vector<float> expected = to_floats(interpret(sketch.graph, sketch.inputs)[0]);
  const std::vector<float> found =
      to_floats(Context(make_engine(sketch.graph, options, {.device = "cuda"})).run(sketch.inputs)[0]);
  float error = 0;
  float largest = 0;
  for (std::size_t at = 0; at < expected.size(); ++at) {
    error = std::isfinite(found[at]) ? std::max(error, std::abs(found[at] - expected[at])) : INFINITY;
    largest = std::max(largest, std::abs(expected[at]));
  }
  return error / largest;
}

class Fp16Traps : public EngineFixture, public ::testing::WithParamInterface<Trap> {
 protected:
  Fp16Traps() { sketch.output(GetParam().write(sketch)); }

  Sketch sketch;
};

TEST_P(Fp16Traps, AreFound) {
  EXPECT_TRUE(kept_by(sketch).contains(GetParam().hazard));
}

TEST_P(Fp16Traps, AreAvoidedOn_cuda) {
  REQUIRE_DEVICE("cuda");
  EXPECT_LT(error_on_gpu(sketch), 5e-3F);
}

INSTANTIATE_TEST_SUITE_P(Cases, Fp16Traps, ::testing::ValuesIn(traps()), ::testing::PrintToStringParamName());

using Fp16Layers = EngineFixture;
using Names = std::vector<std::string>;

Sketch three_layers() {
  Sketch s;
  s.output(s.conv(relu(s, s.conv(relu(s, s.conv(s.input({1, 8, 6, 6}), 16, 3)), 16)), 8));
  return s;
}

TEST_F(Fp16Layers, OfAnOrdinaryNetworkAllStayHalfButItsResults) {
  Sketch s;
  const ValueId x = s.conv(s.input({1, 8, 6, 6}), 16, 3);
  const ValueId softened = s.apply(Function::log, {sum(s, s.apply(Function::exp, {x}), s.number(2))});
  s.output(s.conv(s.conv(softened, 16), 8));
  EXPECT_EQ(kept_by(s), (std::map<Hazard, Names>{{Hazard::coordinates, {"n5"}}}));
}

TEST_F(Fp16Layers, ArePinnedByAnyNodeThatWasFusedIntoThem) {
  for (const char* pattern : {"n2", "n3", "n[23]"}) {
    auto kept = kept_by(three_layers(), {.fp32_layers = {pattern}});
    EXPECT_EQ(kept[Hazard::pinned], Names{"n2"}) << pattern;
  }
  EXPECT_ERROR(kept_by(three_layers(), {.fp32_layers = {"head*"}}), "no layer 'head*'");
}

TEST_F(Fp16Layers, ThatAreAllPinnedAreExactOn_cuda) {
  REQUIRE_DEVICE("cuda");
  EXPECT_GT(error_on_gpu(three_layers()), 5e-5F);
  EXPECT_LT(error_on_gpu(three_layers(), {.fp32_layers = {"*"}}), 5e-6F);
  EXPECT_LT(error_on_gpu(three_layers(), {.fp32_layers = {"n2"}}), 5e-3F);
}

}  // namespace
}  // namespace boxkiln::testing
