#include "support/op_cases.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <numeric>

#include "backend/memory_store.h"
#include "backend/modules.h"
#include "base/convert.h"
#include "check/reference_model.h"
#include "engine/compile.h"
#include "graph/interpreter.h"
#include "graph/ops/join_images.h"
#include "passes/rebatch.h"
#include "support/devices.h"

namespace boxkiln::testing {
namespace {

struct Trial {
  const OpCase* op_case;
  std::string device;
  Precision precision;
  bool tune;
};

std::ostream& operator<<(std::ostream& stream, const Trial& trial) {
  return stream << trial.op_case->name;
}

/// TF32 and tuning only change how products are computed, so they skip the cases that are about other things.
std::vector<Trial> trials(const std::string& device, Precision precision = Precision::fp32,
                          bool tune = false) {
  std::vector<Trial> result;
  for (const OpCase& op_case : op_cases()) {
    if (op_case.multiplies || (precision != Precision::tf32 && !tune))
      result.push_back({&op_case, device, precision, tune});
  }
  return result;
}

std::string position_in(const Shape& shape, std::int64_t offset) {
  Shape position = dense_strides(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    position[axis] = offset / position[axis] % shape[axis];
  return text("[{}]", join(position));
}

double root_mean_square(const std::vector<float>& values) {
  double squares = 0;
  for (const double value : values) squares += std::isfinite(value) ? value * value : 0;
  return std::sqrt(squares / std::max<std::size_t>(values.size(), 1));
}

template <class T, class Agree>
std::string differences(const std::vector<T>& actual, const std::vector<T>& expected, const Shape& shape,
                        const Agree& agree) {
  Shape wrong;
  for (std::size_t at = 0; at < expected.size(); ++at) {
    if (!agree(actual[at], expected[at])) wrong.push_back(at);
  }
  if (wrong.empty()) return {};
  return text("{} of {} elements of {} differ; the first, {}, is {} instead of {}; the last is {}",
              wrong.size(), expected.size(), to_string(shape), position_in(shape, wrong[0]), actual[wrong[0]],
              expected[wrong[0]], position_in(shape, wrong.back()));
}

/// Empty if there are none. A float may be off by `tolerance` of its own size plus the tensor's typical one.
std::string differences(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (type_of(actual) != type_of(expected))
    return text("it is {} instead of {}", to_string(type_of(actual)), to_string(type_of(expected)));
  if (!is_floating(expected.type()))
    return differences(to_integers(actual), to_integers(expected), expected.shape(), std::equal_to());
  const std::vector<float> wanted = to_floats(expected);
  const double typical = root_mean_square(wanted);
  return differences(to_floats(actual), wanted, expected.shape(), [&](double value, double right) {
    if (!std::isfinite(right)) return value == right || (std::isnan(value) && std::isnan(right));
    return std::abs(value - right) <= tolerance * (std::abs(right) + typical);
  });
}

/// FP32's is tight enough to catch a product that uses TF32. The other allows for a dozen roundings to 11
/// bits.
double tolerance_of(Precision precision) {
  return precision == Precision::fp32 ? 5e-5 : 1e-2;
}

void expect_same(Tensors actual, Tensors expected, double tolerance, const std::string& context) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t port = 0; port < expected.size(); ++port) {
    const std::string found = differences(actual[port], expected[port], tolerance);
    if (!found.empty()) ADD_FAILURE() << "output " << port << ": " << found << "\n" << context;
  }
}

std::vector<Tensor> clones(const std::vector<Tensor>& tensors) {
  std::vector<Tensor> copies;
  for (const Tensor& tensor : tensors) copies.push_back(tensor.clone());
  return copies;
}

std::vector<Tensor> with_floats_reversed(const std::vector<Tensor>& tensors) {
  std::vector<Tensor> copies = clones(tensors);
  for (Tensor& tensor : copies) {
    if (is_floating(tensor.type())) std::ranges::reverse(tensor.values<float>());
  }
  return copies;
}

constexpr int kBatch = 3;

/// Each image has the case's values in another order, which keeps indices and divisors valid.
std::vector<Tensor> inputs_of_image(const Sketch& sketch, int image) {
  std::vector<Tensor> inputs = clones(sketch.inputs);
  for (Tensor& input : inputs) {
    const std::span<std::byte> bytes = input.bytes();
    const std::int64_t shift = is_floating(input.type()) ? image * input.size() / kBatch + image : 0;
    if (!bytes.empty())
      std::rotate(bytes.begin(), bytes.begin() + shift % input.size() * size_of(input.type()), bytes.end());
  }
  return inputs;
}

std::vector<Tensor> joined(const std::function<std::vector<Tensor>(int image)>& tensors_of) {
  std::array<std::vector<Tensor>, kBatch> images;
  for (int image = 0; image < kBatch; ++image) images[image] = tensors_of(image);
  std::vector<Tensor> all;
  for (std::size_t port = 0; port < images[0].size(); ++port)
    all.push_back(JoinImages().evaluate(std::array{images[0][port], images[1][port], images[2][port]})[0]);
  return all;
}

/// Inputs that are not `batched` are those of the first image.
struct Rebatched {
  Rebatched(const Sketch& single, const std::vector<std::size_t>& batched) {
    const auto own_inputs = [&](int image) {
      std::vector<Tensor> inputs = single.inputs;
      for (const std::size_t index : batched) inputs[index] = inputs_of_image(single, image)[index];
      return inputs;
    };
    sketch.graph = rebatch(single.graph, kBatch, batched);
    sketch.inputs = single.inputs;
    for (const std::size_t index : batched) sketch.inputs[index] = joined(own_inputs)[index];
    expected = joined([&](int image) { return interpret(single.graph, own_inputs(image)); });
  }

  Sketch sketch;
  std::vector<Tensor> expected;
};

std::vector<std::size_t> all_inputs(const Sketch& sketch) {
  std::vector<std::size_t> all(sketch.inputs.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::shared_ptr<const Program> compile(const Sketch& sketch, const Trial& trial) {
  // Shared, so that equal kernels compile once; but guesses must not come from a tuned trial's choices.
  static std::array<MemoryStore, 2> stores;
  static std::map<std::string, std::shared_ptr<const Backend>> backends;
  if (!backends.contains(trial.device)) backends.emplace(trial.device, open_backend(trial.device));
  std::vector<Shape> shapes;
  for (const Tensor& input : sketch.inputs) shapes.push_back(input.shape());
  const CompileOptions options{.precision = trial.precision, .tune = trial.tune};
  return compile_graph(sketch.graph, shapes, *backends[trial.device], options, stores[trial.tune ? 1 : 0]);
}

class Operators : public ::testing::TestWithParam<Trial> {};

TEST_P(Operators, MatchTheReference) {
  const Trial& trial = GetParam();
  REQUIRE_DEVICE(trial.device);
  Sketch sketch = trial.op_case->sketch();
  for (Tensor& input : sketch.inputs) {
    // Otherwise rounding an input could rightly change a comparison or a ranking.
    if (trial.precision == Precision::fp16 && is_floating(input.type()))
      input = convert(convert(input, DataType::float16), input.type());
  }
  const std::vector<Tensor> expected = clones(interpret(sketch.graph, sketch.inputs));

  const std::shared_ptr<const Program> program = compile(sketch, trial);
  std::string steps;
  for (const StepInfo& step : program->steps()) {
    steps += text("  {}: {} by {} in {}\n", step.name, step.op, step.tactic, step.precision);
    EXPECT_TRUE(step.tactic != "host" || trial.op_case->may_use_host) << step.op << " fell to the host";
  }
  const std::unique_ptr<Runner> runner = program->make_runner();
  const std::vector<Tensor> first = clones(runner->run(sketch.inputs));
  expect_same(first, expected, tolerance_of(trial.precision), steps);
  if (HasFailure()) return;
  runner->run(with_floats_reversed(sketch.inputs));
  expect_same(runner->run(sketch.inputs), first, 0, "when run again after other data:\n" + steps);
}

class RebatchedOperators : public Operators {};

TEST_P(RebatchedOperators, MatchSingleRuns) {
  const Trial& trial = GetParam();
  REQUIRE_DEVICE(trial.device);
  const Sketch single = trial.op_case->sketch();
  const Rebatched rebatched(single, all_inputs(single));
  const std::shared_ptr<const Program> program = compile(rebatched.sketch, trial);
  for (const StepInfo& step : program->steps())
    EXPECT_TRUE(step.tactic != "host" || trial.op_case->may_use_host) << step.op << " fell to the host";
  expect_same(program->make_runner()->run(rebatched.sketch.inputs), rebatched.expected,
              tolerance_of(trial.precision), "");
}

std::string name_of_trial(const ::testing::TestParamInfo<Trial>& info) {
  return info.param.op_case->name;
}

using ::testing::ValuesIn;
INSTANTIATE_TEST_SUITE_P(cpu, Operators, ValuesIn(trials("cpu")), name_of_trial);
INSTANTIATE_TEST_SUITE_P(cuda_fp32, Operators, ValuesIn(trials("cuda")), name_of_trial);
INSTANTIATE_TEST_SUITE_P(cuda_tf32, Operators, ValuesIn(trials("cuda", Precision::tf32)), name_of_trial);
INSTANTIATE_TEST_SUITE_P(cuda_fp16, Operators, ValuesIn(trials("cuda", Precision::fp16)), name_of_trial);
INSTANTIATE_TEST_SUITE_P(cuda_tuned_fp32, Operators, ValuesIn(trials("cuda", Precision::fp32, true)),
                         name_of_trial);
INSTANTIATE_TEST_SUITE_P(cuda_tuned_tf32, Operators, ValuesIn(trials("cuda", Precision::tf32, true)),
                         name_of_trial);
INSTANTIATE_TEST_SUITE_P(cuda_tuned_fp16, Operators, ValuesIn(trials("cuda", Precision::fp16, true)),
                         name_of_trial);
INSTANTIATE_TEST_SUITE_P(cpu, RebatchedOperators, ValuesIn(trials("cpu")), name_of_trial);
INSTANTIATE_TEST_SUITE_P(cuda_fp32, RebatchedOperators, ValuesIn(trials("cuda")), name_of_trial);

TEST(OperatorCases, CanBeRebatchedInAnyOneOfTheirInputs) {
  for (const OpCase& op_case : op_cases()) {
    const Sketch single = op_case.sketch();
    for (std::size_t index = 0; single.inputs.size() > 1 && index < single.inputs.size(); ++index) {
      const Rebatched rebatched(single, {index});
      expect_same(interpret(rebatched.sketch.optimized(), rebatched.sketch.inputs), rebatched.expected,
                  tolerance_of(Precision::fp32), text("{}, input {}", op_case.name, index));
    }
  }
}

/// Tells a fault in the passes from one in a back end.
TEST(OperatorCases, KeepTheirResultsThroughThePasses) {
  for (const OpCase& op_case : op_cases()) {
    with_subject(op_case.name, [&] {
      const Sketch sketch = op_case.sketch();
      expect_same(interpret(sketch.optimized(), sketch.inputs), interpret(sketch.graph, sketch.inputs),
                  tolerance_of(Precision::fp32), op_case.name);
    });
  }
}

/// Recipes lower to these, so no model has them.
bool is_of_recipe(const Node& node) {
  return node.op->kind() == "Preprocess" || node.op->kind() == "SelectBoxes";
}

bool is_beyond_onnx_runtime(const std::string& name) {
  return name == "if_with_a_branch_that_would_fail" ||  // It checks both branches before running.
         name == "extreme_nan_wins_reductions" ||       // It passes over most NaNs.
         name == "grid_sample_nearest_reflection" ||    // It rounds halves before reflecting, not after.
         name == "roi_align_absurd_boxes";              // It would take every one of their samples.
}

TEST(OperatorCases, KeepTheirResultsInOnnxRuntimeOnceConverted) {
  for (const OpCase& op_case : op_cases()) {
    const Sketch sketch = op_case.sketch();
    if (std::ranges::any_of(sketch.graph.nodes, is_of_recipe) || is_beyond_onnx_runtime(op_case.name))
      continue;
    try {
      const ReferenceSource source{.path = op_case.name, .is_uff = true, .graph = sketch.graph};
      expect_same(ReferenceModel(source).run(sketch.inputs), interpret(sketch.graph, sketch.inputs),
                  tolerance_of(Precision::fp32), op_case.name);
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
  }
}

TEST(OperatorCases, ComparisonNamesTheFirstWrongElement) {
  const Tensor right = make_tensor<float>({2, 2}, {1, 2, 3, NAN});
  EXPECT_EQ(differences(right, right, 0), "");
  EXPECT_EQ(differences(make_tensor<float>({2, 2}, {1, 2, NAN, 4}), right, 0.1),
            "2 of 4 elements of 2x2 differ; the first, [1, 0], is nan instead of 3; the last is [1, 1]");
  EXPECT_NE(differences(integer_list({INT64_MAX}), integer_list({INT64_MAX - 1}), 0.1), "");
}

}  // namespace
}  // namespace boxkiln::testing
