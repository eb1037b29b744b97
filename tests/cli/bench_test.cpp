#include <nlohmann/json.hpp>

#include "base/files.h"
#include "cli/program.h"
#include "formats/npy.h"
#include "support/devices.h"

namespace boxkiln::testing {
namespace {

using Json = nlohmann::json;

class Bench : public ProgramFixture, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    REQUIRE_DEVICE(GetParam());
    write("m.onnx", small_model({-1, 3, 64, 64}));
  }

  Outcome bench(Words arguments) const {
    arguments.insert(arguments.begin(), {"bench", "m.onnx", "--runs", "7", "--device", GetParam()});
    return boxkiln(arguments);
  }
  Json report_of(Words arguments) const {
    arguments.emplace_back("--json");
    const Outcome outcome = bench(arguments);
    EXPECT_TRUE(outcome.printed("{"));
    return Json::parse(outcome.out);
  }

  static constexpr std::int64_t kInputBytes = sizeof(float) * 3 * 64 * 64;
  static constexpr std::int64_t kOutputBytes = sizeof(float) * 8 * 64 * 64;
};

TEST_P(Bench, GivesItsFigures) {
  const Json report = report_of({"--batch", "4"});
  const double median = report["median_ms"];
  EXPECT_GT(median, 0);
  EXPECT_GE(report["p99_ms"].get<double>(), median);
  EXPECT_DOUBLE_EQ(report["images_per_s"].get<double>(), 4000 / median);
  EXPECT_EQ(report["runs"], 7);
  EXPECT_EQ(report["idle_pause_ms"], 33);
  EXPECT_GT(report["idle_median_ms"], 0);
  EXPECT_GT(report["first_result_ms"], 0);
  EXPECT_GE(report["device_bytes"], 4 * (kInputBytes + kOutputBytes) + report["workspace_bytes"].get<int>());
  EXPECT_LT(report["device_bytes"], 4 * 4 * (kInputBytes + kOutputBytes));
  EXPECT_FALSE(report.contains("steps"));
}

TEST_P(Bench, TakesInputsFromFiles) {
  write_npy(scratch / "x.npy", wavy_tensor({3, 3, 64, 64}, 0));
  write_npy(scratch / "small.npy", wavy_tensor({1, 3, 8, 8}, 0));
  EXPECT_EQ(report_of({"--batch", "4", "--input", "x=x.npy", "--idle", "0"})["batch"], 3);
  EXPECT_TRUE(bench({"--input", "small.npy"}).refused("small.npy: it holds"));
  EXPECT_TRUE(bench({"--input", "x.npy", "--image", "a.png"}).refused("not both"));
}

TEST_P(Bench, TakesAnotherPauseOrNone) {
  EXPECT_TRUE(bench({"--idle", "2.5"}).printed("after an idle pause of 2.5 ms"));
  EXPECT_FALSE(report_of({"--idle", "0"}).contains("idle_median_ms"));
  EXPECT_TRUE(bench({"--idle", "-1"}).refused("--idle"));
}

TEST_P(Bench, ProfileGivesEachStepsFloor) {
  const Json report = report_of({"--profile", "--idle", "0"});
  const double bandwidth = report["peaks"]["bytes_per_s"];
  const double rate = report["peaks"]["multiply_adds_per_s"]["fp32"];
  for (const Json& step : report["steps"]) {
    const double moving = 1000 * step["bytes"].get<double>() / bandwidth;
    const double computing = 1000 * step["multiply_adds"].get<double>() / rate;
    EXPECT_GT(moving, 0) << step;
    EXPECT_DOUBLE_EQ(step.at("floor_ms"), std::max(moving, computing));
    EXPECT_DOUBLE_EQ(step.at("over_floor"), step["ms"].get<double>() / std::max(moving, computing));
  }
  // The average reads the convolution's result, and writes eight numbers.
  const Json& steps = report["steps"];
  const auto average =
      std::find_if(steps.begin(), steps.end(), [](const Json& step) { return step["op"] == "Reduce"; });
  ASSERT_NE(average, steps.end()) << steps;
  EXPECT_EQ(average->at("bytes"), kOutputBytes + 8 * sizeof(float));
  EXPECT_TRUE(bench({"--profile", "--idle", "0"}).printed("x  memory"));
}

TEST_P(Bench, TraceLaysTheStepsEndToEnd) {
  const Json steps = report_of({"--profile", "--idle", "0", "--trace", "new/trace.json"})["steps"];
  const Json trace = Json::parse(read_file(scratch / "new/trace.json"));
  std::size_t count = 0;
  double end = 0;
  for (const Json& event : trace["traceEvents"]) {
    if (event["ph"] != "X") continue;
    const Json& step = steps.at(count++);
    EXPECT_EQ(event["name"], step["name"]);
    EXPECT_EQ(event["args"]["tactic"], step["tactic"]);
    EXPECT_NEAR(event["ts"], end, 1e-6);
    EXPECT_NEAR(event["dur"], 1000 * step["ms"].get<double>(), 1e-3);
    end += event["dur"].get<double>();
  }
  EXPECT_EQ(count, steps.size());
  EXPECT_TRUE(bench({"--trace", "m.onnx"}).refused("will not be overwritten"));
}

INSTANTIATE_TEST_SUITE_P(Cli, Bench, ::testing::Values("cpu", "cuda"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace boxkiln::testing
