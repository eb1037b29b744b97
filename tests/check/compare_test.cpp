#include <gtest/gtest.h>

#include <cmath>

#include "base/convert.h"
#include "check/verify.h"
#include "engine/timing.h"
#include "graph/ops/selection.h"

namespace boxkiln::testing {
namespace {

using Verdict = BoxComparison::Verdict;
using Values = std::vector<float>;

/// A graph with this many outputs, which may follow a TopK.
Graph graph_with(std::size_t outputs, bool selected) {
  Graph graph;
  Node node{"top", std::make_shared<TopK>()};
  while (graph.outputs.size() < outputs) {
    node.outputs.push_back(graph.add_value("y"));
    graph.add_output("y", node.outputs.back());
  }
  if (selected) graph.nodes.push_back(node);
  return graph;
}

TensorComparison compare(const Values& reference, const Values& engine,
                         const TensorTolerance& tolerance = {}) {
  const auto tensors = [](const Values& values) {
    return std::vector{make_tensor({std::ssize(values)}, values)};
  };
  return compare_outputs(graph_with(1, false), 1, tensors(reference), tensors(engine), tolerance)[0];
}

TEST(CompareTensors, AllowsAShareOfEachValueAndOfTheLargest) {
  EXPECT_TRUE(compare({100, 0}, {100.119F, 0.019F}).passed);
  EXPECT_FALSE(compare({100, 0}, {100.121F, 0}).passed);
  EXPECT_FALSE(compare({100, 0}, {100, 0.021F}).passed);
  EXPECT_TRUE(compare({0.01F, 0}, {0.01F, 1.9e-4F}).passed);
  EXPECT_FALSE(compare({0.01F, 0}, {0.01F, 2.1e-4F}).passed);
  EXPECT_FALSE(compare({100, 0}, {100, 2e-5F}, {.absolute = 1e-5}).passed);
}

TEST(CompareTensors, IsNotFooledByShapesOrderOrNonNumbers) {
  EXPECT_FALSE(compare({1, 2}, {1, 2, 3}).passed);
  EXPECT_FALSE(compare({1, 2}, {2, 1}).passed);
  EXPECT_FALSE(compare({1, 2}, {1, NAN}).passed);
  EXPECT_TRUE(compare({1, 2}, {1, INFINITY}).overflowed);
  EXPECT_FALSE(compare({1, INFINITY}, {5, INFINITY}).passed);
  EXPECT_TRUE(compare({NAN, 0}, {NAN, 0}).empty);
  EXPECT_TRUE(compare({}, {}).empty);
}

struct Row {
  std::int64_t label;
  float score;
  float left;
};

/// As DETR gives them, or else as one table and a count.
std::vector<Tensor> outputs_of(const std::vector<Row>& rows, bool one_table) {
  Shape labels;
  Values scores;
  Values boxes;
  Values table;
  for (const Row& row : rows) {
    labels.push_back(row.label);
    scores.push_back(row.score);
    boxes.insert(boxes.end(), {row.left, 0, row.left + 10, 10});
    table.insert(table.end(), {static_cast<float>(row.label), row.score, row.left, 0, row.left + 10, 10});
  }
  const std::int64_t count = std::ssize(rows);
  if (one_table) return {make_tensor({count, 6}, table), integer_list({count})};
  return {make_tensor({1, count}, labels), make_tensor({1, count, 4}, boxes),
          make_tensor({1, count}, scores)};
}

class CompareRows : public ::testing::TestWithParam<bool> {
 protected:
  static bool agree(const std::vector<Row>& engine) {
    const std::vector<Tensor> reference =
        outputs_of({{1, 0.9F, 0}, {2, 0.9F, 20}, {3, 0.5F, 40}, {4, 0.1F, 60}}, GetParam());
    const auto results =
        compare_outputs(graph_with(reference.size(), true), 1, reference, outputs_of(engine, GetParam()), {});
    return std::ranges::all_of(results, &TensorComparison::passed);
  }
};

TEST_P(CompareRows, MatchesByClassAndBoxNotByPosition) {
  EXPECT_TRUE(agree({{2, 0.9F, 20}, {1, 0.9F, 0}, {3, 0.5F, 40}, {4, 0.1F, 60}}));
  EXPECT_FALSE(agree({{2, 0.9F, 0}, {1, 0.9F, 20}, {3, 0.5F, 40}, {4, 0.1F, 60}}));
  EXPECT_FALSE(agree({{1, 0.9F, 0}, {1, 0.9F, 0}, {3, 0.5F, 40}, {4, 0.1F, 60}}));
  EXPECT_FALSE(agree({{1, 0.9F, 0}, {2, 0.9F, 20}, {3, 0.6F, 40}, {4, 0.1F, 60}}));
}

TEST_P(CompareRows, ExcusesOnlyATieAtTheCutOff) {
  EXPECT_TRUE(agree({{1, 0.9F, 0}, {2, 0.9F, 20}, {3, 0.5F, 40}, {7, 0.10001F, 80}}));
  EXPECT_TRUE(agree({{1, 0.9F, 0}, {2, 0.9F, 20}, {3, 0.5F, 40}, {4, 0.1F, 60}, {7, 0.1F, 80}}));
  EXPECT_FALSE(agree({{1, 0.9F, 0}, {2, 0.9F, 20}, {3, 0.5F, 40}, {7, 0.2F, 80}}));
  EXPECT_FALSE(agree({{1, 0.9F, 0}, {2, 0.9F, 20}, {4, 0.1F, 60}}));
  EXPECT_FALSE(agree({}));
}

INSTANTIATE_TEST_SUITE_P(Layouts, CompareRows, ::testing::Bool());

Detection box(int label, float score, float left) {
  return {label, "", score, {left, 0, left + 100, 100}};
}

std::vector<Verdict> verdicts(const std::vector<Detection>& reference, const std::vector<Detection>& engine) {
  std::vector<Verdict> found;
  for (const BoxComparison& each : compare_boxes(reference, engine, 0.5F)) found.push_back(each.verdict);
  return found;
}

TEST(CompareBoxes, GivesEachBoxAVerdict) {
  using enum BoxComparison::Verdict;
  EXPECT_EQ(verdicts({box(1, 0.9F, 0), box(2, 0.8F, 200)}, {box(2, 0.82F, 203), box(1, 0.9F, 0)}),
            (std::vector{same, same}));
  EXPECT_EQ(verdicts({box(1, 0.52F, 0)}, {box(1, 0.51F, 300)}),
            (std::vector{near_threshold, near_threshold}));
  EXPECT_EQ(verdicts({box(1, 0.9F, 0)}, {box(1, 0.9F, 20)}), std::vector{near_tie});
  EXPECT_EQ(verdicts({box(1, 0.9F, 0)}, {box(2, 0.9F, 0)}), std::vector{near_tie});
  EXPECT_EQ(verdicts({box(1, 0.9F, 0)}, {box(1, 0.8F, 0)}), (std::vector{different, different}));
  EXPECT_EQ(verdicts({box(1, 0.9F, 0)}, {box(1, 0.9F, 0), box(1, 0.9F, 0)}), (std::vector{same, different}));
}

bool passes(bool tensors_decide, const TensorComparison& tensor, int same_boxes,
            std::optional<Verdict> other = {}) {
  std::vector<BoxComparison> boxes(same_boxes, {.verdict = Verdict::same});
  if (other) boxes.push_back({.verdict = *other});
  VerifyReport report{
      .inputs = {{"a.jpg", {tensor}, boxes}}, .tensors_decide = tensors_decide, .detections_checked = true};
  conclude(report);
  return report.passed;
}

TEST(Conclusion, InFp32TensorsAndBoxesMustBothAgree) {
  EXPECT_TRUE(passes(true, {.passed = true}, 0));
  EXPECT_FALSE(passes(true, {.passed = false}, 3));
  EXPECT_FALSE(passes(true, {.passed = true}, 99, Verdict::different));
  EXPECT_FALSE(passes(true, {.passed = true, .empty = true}, 0));
}

TEST(Conclusion, InLowerPrecisionsTheBoxesDecide) {
  EXPECT_TRUE(passes(false, {.passed = false}, 3, Verdict::near_threshold));
  EXPECT_TRUE(passes(false, {.passed = false}, 49, Verdict::near_tie));
  EXPECT_FALSE(passes(false, {.passed = true}, 48, Verdict::near_tie));
  EXPECT_FALSE(passes(false, {.passed = true}, 0, Verdict::near_threshold));
  EXPECT_FALSE(passes(false, {.overflowed = true}, 3));
}

bool passes_in_int8(const std::vector<TensorComparison>& tensors, const std::vector<Verdict>& verdicts) {
  VerifyReport report{.inputs = {{"a.jpg", tensors}}, .detections_checked = true, .int8_measure = "any"};
  for (const Verdict verdict : verdicts) report.inputs[0].boxes.push_back({.verdict = verdict});
  conclude(report);
  return report.passed;
}

TEST(Conclusion, InInt8MostBoxesMustAgree) {
  using enum BoxComparison::Verdict;
  EXPECT_TRUE(passes_in_int8({{.passed = true}}, {same, same, different}));
  EXPECT_FALSE(passes_in_int8({{.passed = true}}, {same, near_threshold, different}));
  EXPECT_TRUE(passes_in_int8({{.passed = true}}, {near_tie, near_threshold}));
  EXPECT_FALSE(passes_in_int8({{.passed = true}}, {near_tie, near_threshold, near_threshold}));
  EXPECT_FALSE(passes_in_int8({{.passed = false}}, {same}));
}

TEST(Conclusion, InInt8SelectedRowsNeedABox) {
  const TensorComparison count{.passed = true, .follows_selection = true};
  const TensorComparison rows{.passed = true, .follows_selection = true, .not_judged = true};
  EXPECT_FALSE(passes_in_int8({count, rows}, {}));
  EXPECT_TRUE(passes_in_int8({count, rows}, {Verdict::same}));
}

TEST(Percentile, TakesTheNearestRank) {
  std::vector<double> samples;
  for (int value = 200; value > 0; --value) samples.push_back(value);
  EXPECT_EQ(percentile(samples, 0.5), 100);
  EXPECT_EQ(percentile(samples, 0.99), 198);
  EXPECT_EQ(percentile({7}, 0.99), 7);
}

}  // namespace
}  // namespace boxkiln::testing
