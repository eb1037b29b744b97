#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "backend/cuda/plan/attention.h"
#include "backend/cuda/runtime/compiler.h"
#include "backend/cuda/runtime/program.h"
#include "backend/memory_store.h"
#include "graph/interpreter.h"
#include "graph/ops/normalize.h"
#include "graph/ops/sampling.h"
#include "support/devices.h"
#include "support/op_cases/table.h"
#include "support/small_model.h"

namespace boxkiln::cuda {
namespace {

using namespace testing;

struct TransformerCase {
  std::string name;
  /// The steps that it takes, by their last operator.
  std::string steps;
  std::function<ValueId(Sketch&)> write;
};

void PrintTo(const TransformerCase& value, std::ostream* out) {
  *out << value.name;
}

ValueId scores(Sketch& s, const Shape& queries, const Shape& keys) {
  return product(s, matmul(s, s.input(queries, 2), s.input(keys, 2)), s.number(0.3F));
}

TransformerCase plain(const std::string& name, const Shape& queries, const Shape& keys, const Shape& values) {
  return {name, "Attention",
          [=](Sketch& s) { return matmul(s, softmax(s, scores(s, queries, keys), -1), s.input(values)); }};
}

/// Hides the first 70 keys, and all of them from the first `blank_rows` queries.
ValueId mask(Sketch& s, std::int64_t blank_rows) {
  Tensor addends(DataType::float32, {1, 1, 20, 100});
  for (std::int64_t at = 0; at < addends.size(); ++at)
    addends.values<float>()[at] = at % 100 < 70 || at / 100 < blank_rows ? -INFINITY : 0;
  return s.constant(addends);
}

ValueId layer_norm(Sketch& s, ValueId x) {
  const Shape row{s.graph.shape(x).back()};
  return s.add(LayerNorm(), {x, s.weights(row), s.weights(row)});
}

ValueId encoder_layer(Sketch& s) {
  const ValueId x = s.input({2, 45, 64});
  const auto heads = [&](const Shape& order) {
    return s.transpose(s.reshape(linear(s, x, 64), {2, 45, 2, 32}), order);
  };
  const ValueId queries = heads({0, 2, 1, 3});
  const ValueId shares = softmax(s, product(s, matmul(s, queries, heads({0, 2, 3, 1})), s.number(0.17F)), -1);
  const ValueId joined =
      s.reshape(s.transpose(matmul(s, shares, heads({0, 2, 1, 3})), {0, 2, 1, 3}), {2, 45, 64});
  const ValueId y = layer_norm(s, sum(s, linear(s, joined, 64), x));
  return layer_norm(s, sum(s, linear(s, s.apply(Function::gelu, {linear(s, y, 128)}), 64), y));
}

ValueId channels_first(Sketch& s) {
  const ValueId all = s.reshape(s.conv(s.input({1, 16, 5, 7}), 256), {1, 2, 128, 35});
  const ValueId queries = s.transpose(s.slice(all, 2, 0, 32), {0, 1, 3, 2});
  const ValueId shares =
      softmax(s, product(s, matmul(s, queries, s.slice(all, 2, 32, 64)), s.number(0.17F)), -1);
  const ValueId turned = s.transpose(shares, {0, 1, 3, 2});
  return s.reshape(matmul(s, s.slice(all, 2, 64, 128), turned), {1, 128, 5, 7});
}

/// Three levels, two heads and four points, as in RT-DETR.
ValueId deformable(Sketch& s) {
  const ValueId values = s.reshape(linear(s, s.input({1, 84, 64}), 64), {1, 84, 2, 32});
  const ValueId points = s.input({1, 10, 2, 12, 2});
  std::vector<ValueId> samples;
  std::int64_t start = 0;
  for (const std::int64_t side : {8, 4, 2}) {
    const ValueId level = s.reshape(s.transpose(s.slice(values, 1, start, start + side * side), {0, 2, 3, 1}),
                                    {2, 32, side, side});
    const std::int64_t first = 4 * std::ssize(samples);
    const ValueId grid =
        s.reshape(s.transpose(s.slice(points, 3, first, first + 4), {0, 2, 1, 3, 4}), {2, 10, 4, 2});
    samples.push_back(s.add(GridSample(), {level, grid}));
    start += side * side;
  }
  const ValueId joined = s.concat(samples, 3);
  const ValueId summed =
      reduce(s, product(s, joined, s.input({2, 1, 10, 12})), Reduce::Mode::sum, {-1}, false);
  return linear(s, s.transpose(s.reshape(summed, {1, 64, 10}), {0, 2, 1}), 16);
}

const std::vector<TransformerCase>& cases() {
  static const std::vector<TransformerCase> all{
      plain("one_key", {3, 8}, {8, 1}, {1, 8}),
      plain("odd_sizes", {2, 3, 17, 24}, {2, 3, 24, 85}, {2, 3, 85, 40}),
      plain("deep", {2, 33, 128}, {2, 128, 50}, {2, 50, 128}),
      plain("keys_shared_by_heads", {2, 4, 19, 32}, {2, 1, 32, 300}, {2, 1, 300, 64}),
      plain("many_queries", {40, 900, 16}, {40, 16, 37}, {40, 37, 16}),
      {"masked_between_reshapes", "Attention",
       [](Sketch& s) {
         const ValueId parted =
             s.reshape(matmul(s, s.input({6, 20, 16}), s.input({6, 16, 100})), {2, 3, 20, 100});
         const ValueId shares = softmax(s, s.reshape(sum(s, parted, mask(s, 0)), {6, 20, 100}), -1);
         return matmul(s, shares, s.input({6, 100, 16}));
       }},
      {"blank_rows_become_zeros", "Attention",
       [](Sketch& s) {
         const ValueId logits = scores(s, {1, 2, 20, 16}, {1, 2, 16, 100});
         const ValueId shares = softmax(s, sum(s, logits, mask(s, 3)), -1);
         const ValueId guarded =
             s.apply(Function::where, {s.apply(Function::is_nan, {shares}), s.number(0), shares});
         return matmul(s, guarded, s.input({1, 2, 100, 16}));
       }},
      {"odd_depth_is_not_fused", "MatMul Softmax MatMul", plain("", {9, 5}, {5, 40}, {40, 8}).write},
      {"shares_that_are_needed_again", "MatMul Softmax MatMul",
       [](Sketch& s) {
         const ValueId shares = softmax(s, scores(s, {9, 8}, {8, 40}), -1);
         s.output(shares);
         return matmul(s, shares, s.input({40, 8}));
       }},
      {"encoder_layer", "Dense Attention residual LayerNorm gelu residual LayerNorm", encoder_layer},
      {"channels_first", "Copy Conv Attention Reshape", channels_first},
      {"deformable", "Dense Reduce Dense", deformable},
      {"narrow_layer_norm", "LayerNorm",
       [](Sketch& s) {
         return layer_norm(s, s.input({37, 7}));
       }},
      {"ragged_layer_norm", "LayerNorm",
       [](Sketch& s) {
         return layer_norm(s, s.input({3, 5, 200}, 300));
       }},
  };
  return all;
}

class Transformers : public ::testing::TestWithParam<TransformerCase> {
 protected:
  Transformers() { sketch.output(GetParam().write(sketch)); }

  Sketch sketch;
};

TEST_P(Transformers, TakeFewSteps) {
  std::vector<std::string> steps;
  for (const Step& step : make_plan(sketch.optimized(), {}, Precision::fp16).steps)
    steps.push_back(step.info.op.substr(step.info.op.rfind('+') + 1));
  EXPECT_EQ(join(steps, " "), GetParam().steps);
}

TEST_P(Transformers, MeanTheSameOnceFused) {
  sketch.expect_results(interpret(fuse_attention(sketch.optimized()), sketch.inputs));
}

TEST_P(Transformers, Compile) {
  for (const auto& [target, precision] :
       {std::pair{Target(), Precision::fp16}, {Target{80, 108, 163 * 1024}, Precision::fp32}}) {
    for (const Step& step : make_plan(sketch.optimized(), target, precision).steps) {
      if (step.layer) continue;
      EXPECT_TRUE(compile_kernel(step.kernels[0].source, target).starts_with("\177ELF"));
    }
  }
}

TEST_P(Transformers, AgreeWithTheReferenceOn_cuda) {
  REQUIRE_DEVICE("cuda");
  const Device& device = Device::open(0);
  const auto run = [&](Precision precision) {
    MemoryStore store;
    const auto program =
        std::make_shared<CudaProgram>(device, make_plan(sketch.optimized(), device.target, precision),
                                      CompileOptions{.precision = precision, .tune = false}, store);
    return program->make_runner()->run(sketch.inputs);
  };
  sketch.expect_results(run(Precision::fp32));
  EXPECT_TRUE(all_near(run(Precision::fp16), interpret(sketch.graph, sketch.inputs), 1e-2F));
}

INSTANTIATE_TEST_SUITE_P(Cases, Transformers, ::testing::ValuesIn(cases()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace boxkiln::cuda
