#include <filesystem>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/convert.h"
#include "base/files.h"
#include "base/shared_library.h"
#include "cli/program.h"
#include "formats/npy.h"
#include "formats/onnx.h"
#include "graph/interpreter.h"
#include "support/corpus.h"
#include "support/devices.h"
#include "support/onnx_writer.h"

namespace boxkiln::testing {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

Tensor faint_tensor(const Shape& shape, int seed) {
  Tensor tensor = wavy_tensor(shape, seed);
  for (float& value : tensor.values<float>()) value /= 64;
  return tensor;
}

/// A convolution that is heavy enough for the libraries to compete.
std::string heavy_model(const std::string& name = "y", int seed = 1) {
  return OnnxWriter()
      .input("x", {-1, 64, 32, 32})
      .constant("weights", faint_tensor({64, 64, 3, 3}, seed))
      .node("Conv", {"x", "weights"}, {name}, {{"pads", Shape{1, 1, 1, 1}}})
      .output(name)
      .bytes();
}

class TacticsFixture : public ProgramFixture {
 protected:
  /// On a host that has only the driver, and nothing in its cache.
  Outcome with_driver_only(Words arguments) const {
    fs::remove_all(scratch / "cache");
    return without_toolkit(std::move(arguments));
  }
  Outcome without_toolkit(Words arguments) const {
    arguments.insert(arguments.end(), {"--device", "cuda"});
    return boxkiln(arguments, text("LD_AUDIT='{}/libhide_toolkit.so' exec \"$@\"", library_directory()));
  }
  ::testing::AssertionResult gave_results_of(const std::string& model, const Tensor& input) const {
    return all_near(std::vector{read_npy(scratch / "out/output_0.npy")},
                    interpret(load_onnx(scratch / model).graph, std::vector{input}), 1e-3F);
  }
};

using OwnTactics = TacticsFixture;

TEST_F(OwnTactics, AreRememberedAndLeaveOneDnnOut) {
  REQUIRE_DEVICE("cpu");
  write("m.onnx", OnnxWriter()
                      .input("x", {1, 16, 6, 6})
                      .constant("weights", faint_tensor({16, 16, 2, 2}, 1))
                      .node("ConvTranspose", {"x", "weights"}, {"y"}, {{"strides", Shape{2, 2}}})
                      .output("y")
                      .bytes());
  const Words build{"build", "m.onnx", "-o", "m.engine", "--device", "cpu", "--tactics"};
  const auto build_with = [&](const std::string& tactics) {
    Words words = build;
    words.push_back(tactics);
    return boxkiln(words);
  };
  const Words inspect{"inspect", "m.engine", "--device", "cpu"};
  ASSERT_TRUE(build_with("all").printed("built"));
  EXPECT_TRUE(boxkiln(inspect).printed("onednn"));
  ASSERT_TRUE(build_with("own").printed("built"));
  EXPECT_TRUE(boxkiln(inspect).printed("tactics: own"));
  EXPECT_FALSE(boxkiln(inspect).printed("onednn"));
  EXPECT_TRUE(build_with("own").printed("up to date"));
  EXPECT_TRUE(build_with("cudnn").refused("expected all or own"));

  const Tensor input = wavy_tensor({1, 16, 6, 6}, 0);
  write("x.npy", encode_npy(input));
  ASSERT_TRUE(boxkiln({"run", "m.engine", "--input", "x.npy", "--output-dir", "out", "--device", "cpu"})
                  .printed("y"));
  EXPECT_TRUE(gave_results_of("m.onnx", input));
}

class cudaTactics : public TacticsFixture {
 protected:
  void SetUp() override { REQUIRE_DEVICE("cuda"); }
};

TEST_F(cudaTactics, OwnOnesRunANetworkWithOnlyTheDriver) {
  const Words build{"build", write("m.onnx", heavy_model()), "-o", "m.engine", "--tactics", "own", "--batch",
                    "2"};
  ASSERT_TRUE(with_driver_only(build).refused("cannot load NVRTC", 3));
  const Outcome built = boxkiln(build);
  ASSERT_TRUE(built.printed("built"));
  EXPECT_NE(built.err.find("input 'x' needs NVRTC at run time for any shape"), std::string::npos)
      << built.err;

  const Words run{"run", "m.engine", "--input", "x.npy", "--output-dir", "out"};
  const Tensor input = wavy_tensor({2, 64, 32, 32}, 0);
  write("x.npy", encode_npy(input));
  ASSERT_TRUE(with_driver_only(run).printed("float32 2x64x32x32"));
  EXPECT_TRUE(gave_results_of("m.onnx", input));
  EXPECT_TRUE(
      with_driver_only({"bench", "m.engine", "--profile", "--runs", "3", "--idle", "1"}).printed("median"));

  write("x.npy", encode_npy(wavy_tensor({1, 64, 32, 32}, 0)));
  EXPECT_TRUE(with_driver_only(run).refused("so it must be compiled: cannot load NVRTC", 3));
}

TEST_F(cudaTactics, OwnOnesFindBoxesWithOnlyTheDriver) {
  REQUIRE_CORPUS();
  ASSERT_TRUE(boxkiln({"build", corpus_path("models/ultraface_rfb_320.onnx"), "-o", "m.engine", "--recipe",
                       "ultraface", "--tactics", "own", "--batch", "2", "--precision", "fp16"})
                  .printed("built"));
  // Pictures of several sizes, a batch that is not full, and other thresholds.
  const std::string astronaut = corpus_path("images/astronaut.png");
  const Outcome three =
      with_driver_only({"detect", "m.engine", corpus_path("images/crowd.jpg"), corpus_path("images/bus.jpg"),
                        astronaut, "--score", "0.8", "--iou", "0.2"});
  EXPECT_TRUE(three.printed("astronaut.png: 1 detection\n"));

  const Outcome one = with_driver_only({"detect", "m.engine", astronaut, "--json", "--agnostic"});
  ASSERT_TRUE(one.printed("detections"));
  const Json expected = Json::parse(read_file(corpus_path("expected/ultraface_rfb_320.json")));
  EXPECT_NEAR(Json::parse(one.out)["detections"].at(0)["box"][2].get<double>(),
              expected["images"]["astronaut.png"]["detections"].at(0)["x2"].get<double>(), 1);
  EXPECT_TRUE(with_driver_only({"bench", "m.engine", "--image", astronaut, "--runs", "3", "--idle", "1"})
                  .printed("median"));
}

TEST_F(cudaTactics, AreSharedByModelsAndByBuildsThatRunAtOnce) {
  const auto build = [&](const std::string& name, int seed) {
    return Words{"build", write(name + ".onnx", heavy_model(name, seed)), "-o", name + ".engine", "--tactics",
                 "own"};
  };
  {
    const std::jthread other([&] { EXPECT_TRUE(boxkiln(build("first", 1)).printed("built")); });
    EXPECT_TRUE(boxkiln(build("second", 2)).printed("built"));
  }
  // Timing needs kernels of its own compiled, so without NVRTC it can neither compile nor time.
  EXPECT_TRUE(without_toolkit(build("third", 3)).printed("built"));
  const Tensor input = wavy_tensor({1, 64, 32, 32}, 0);
  write("x.npy", encode_npy(input));
  ASSERT_TRUE(
      with_driver_only({"run", "third.engine", "--input", "x.npy", "--output-dir", "out"}).printed("third"));
  EXPECT_TRUE(gave_results_of("third.onnx", input));
}

}  // namespace
}  // namespace boxkiln::testing
