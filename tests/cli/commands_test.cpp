#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/convert.h"
#include "base/files.h"
#include "boxkiln/image.h"
#include "cli/program.h"
#include "formats/npy.h"
#include "recipe/planted_model.h"
#include "support/corpus.h"
#include "support/devices.h"

namespace boxkiln::testing {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

using Usage = ProgramFixture;

TEST_F(Usage, HelpAndVersionAreResults) {
  EXPECT_TRUE(boxkiln({"--version"}).printed("boxkiln 0."));
  for (const char* command : {"build", "detect", "run", "verify", "bench", "inspect"}) {
    EXPECT_TRUE(boxkiln({"--help"}).printed(command));
    EXPECT_TRUE(boxkiln({command, "--help"}).printed(text("Example: boxkiln {}", command)));
  }
}

TEST_F(Usage, ARecipeIsRecognisedChosenOrEdited) {
  REQUIRE_DEVICE("cpu");
  write_image(scratch / "a.png", Image(96, 64));
  PlantedModel model({1, 3, 64, 96});
  model.output("o", {1, 300, 6}, {{0, {1, 2, 30, 40, 0.4F, 1}}}).metadata("names", "{0: 'cat', 1: 'dog'}");
  write("m.onnx", model.bytes());
  EXPECT_TRUE(boxkiln({"detect", "m.onnx", "a.png"}).refused("--recipe yolov10 for"));
  EXPECT_TRUE(boxkiln({"detect", "m.onnx", "a.png", "--recipe", "yolov10"}).printed("dog 0.400"));
  EXPECT_NE(boxkiln({"build", "m.onnx", "-o", "m.engine"}).err.find("--recipe yolov10 for"),
            std::string::npos);
  EXPECT_TRUE(boxkiln({"detect", "m.engine", "a.png", "--recipe", "yolov10"}).printed("dog 0.400"));

  write("bad.onnx", PlantedModel(model).metadata("names", "{0: 'cat'").bytes());
  EXPECT_TRUE(boxkiln({"detect", "bad.onnx", "a.png"}).refused("metadata 'names'"));
  EXPECT_TRUE(boxkiln({"detect", "bad.onnx", "a.png", "--recipe", "yolov10"}).printed("bicycle 0.400"));

  write("m.onnx", model.metadata("end2end", "True").bytes());
  EXPECT_TRUE(boxkiln({"detect", "m.onnx", "a.png", "--score", "0.5"}).printed("0 detections"));
  EXPECT_TRUE(boxkiln({"bench", "m.onnx", "--image", "a.png", "--runs", "1", "--idle", "0"})
                  .printed("pixels to boxes"));
  EXPECT_TRUE(boxkiln({"inspect", "m.onnx", "--save-recipe", "m.onnx"}).refused("will not be overwritten"));
  EXPECT_TRUE(boxkiln({"inspect", "m.onnx", "--save-recipe", "r.json"}).printed("recipe: yolov10"));
  Json recipe = Json::parse(read_file(scratch / "r.json"));
  EXPECT_EQ(recipe, Json::parse(boxkiln({"inspect", "m.onnx", "--json"}).out)["recipe"]);
  recipe["labels"][1] = "wolf";
  write("r.json", recipe.dump());
  EXPECT_TRUE(boxkiln({"detect", "m.onnx", "a.png", "--recipe", "r.json"}).printed("wolf 0.400"));
}

TEST_F(Usage, MistakesEndWithStatus2) {
  write("m.onnx", small_model());
  EXPECT_TRUE(boxkiln({}).refused("give a command"));
  EXPECT_TRUE(boxkiln({"bulid"}).refused("no command 'bulid'"));
  EXPECT_TRUE(boxkiln({"build", "m.onnx"}).refused("--output"));
  EXPECT_TRUE(boxkiln({"detect", "m.onnx"}).refused("SOURCE"));
  EXPECT_TRUE(boxkiln({"detect", "m.onnx", "a.jpg"}).refused("m.onnx: no recipe fits its outputs"));
  EXPECT_TRUE(boxkiln({"inspect", "m.onnx", "--device", "tpu"}).refused("unknown device 'tpu'"));
  EXPECT_TRUE(boxkiln({"inspect", "m.onnx", "--mean", "1,2"}).refused("--mean"));
  EXPECT_TRUE(boxkiln({"verify", "m.onnx", "--rtol", "-1"}).refused("negative"));
  EXPECT_TRUE(boxkiln({"verify", "m.onnx", "-o", "both.png"}).refused("--image"));
}

TEST_F(Usage, AMissingDeviceIsASystemFault) {
  EXPECT_TRUE(boxkiln({"inspect", write("m.onnx", small_model()), "--device", "cuda:99"}).refused("", 3));
}

TEST_F(Usage, ResultsThatCannotBeWrittenAreASystemFault) {
  EXPECT_TRUE(boxkiln({"inspect", write("m.onnx", small_model())}, "exec \"$@\" >/dev/full")
                  .refused("cannot write", 3));
}

TEST_F(Usage, AutoNamesItsChoice) {
  const Outcome outcome = boxkiln({"inspect", write("m.onnx", small_model()), "--json"});
  EXPECT_NE(outcome.err.find("using " + Json::parse(outcome.out)["device"].get<std::string>()),
            std::string::npos);
}

class Commands : public ProgramFixture, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override { REQUIRE_DEVICE(GetParam()); }

  Outcome call(Words arguments) const {
    arguments.insert(arguments.end(), {"--device", GetParam()});
    return boxkiln(arguments);
  }
  Json json_of(Words arguments) const {
    arguments.emplace_back("--json");
    const Outcome outcome = call(arguments);
    EXPECT_TRUE(outcome.printed("{"));
    return Json::parse(outcome.out);
  }

  const std::string faces = corpus_path("models/ultraface_rfb_320.onnx");
  const std::string astronaut = corpus_path("images/astronaut.png");
};

TEST_P(Commands, RunWritesOutputsInTheModelsOrder) {
  const Tensor input = wavy_tensor({2, 3, 5, 7}, 0);
  write("m.onnx", small_model({-1, 3, -1, -1}));
  write("x.npy", encode_npy(convert(input, DataType::float64)));
  ASSERT_TRUE(call({"build", "m.onnx", "-o", "m.engine"}).printed("built"));
  for (const char* model : {"m.onnx", "m.engine"}) {
    EXPECT_TRUE(
        call({"run", model, "--input", "x=x.npy", "--output-dir", "a/b"}).printed("mean, float32 2x8x1x1"));
    const std::vector outputs{read_npy(scratch / "a/b/output_0.npy"), read_npy(scratch / "a/b/output_1.npy")};
    EXPECT_TRUE(all_near(outputs, small_model_outputs(input), 1e-4F));
    fs::remove_all(scratch / "a");
  }
}

TEST_P(Commands, RunRefusesBadInputsAndWritesNothing) {
  write("m.onnx", small_model());
  write("wide.npy", encode_npy(wavy_tensor({1, 3, 8, 9}, 0)));
  write("whole.npy", encode_npy(Tensor(DataType::int32, {1, 3, 8, 8})));
  write("cut.npy", encode_npy(wavy_tensor({1, 3, 8, 8}, 0)).substr(0, 200));
  const auto run = [&](const std::string& input) {
    return call({"run", "m.onnx", "--input", input, "--output-dir", "out"});
  };
  EXPECT_TRUE(
      run("x=wide.npy").refused("wide.npy: it holds float32 1x3x8x9, but input 'x' takes float32 1x3x8x8"));
  EXPECT_TRUE(run("x=whole.npy").refused("whole.npy: it holds int32"));
  EXPECT_TRUE(run("x=cut.npy").refused("cut.npy: "));
  EXPECT_TRUE(run("x=missing.npy").refused("missing.npy: "));
  EXPECT_TRUE(run("z=wide.npy").refused("names none of its inputs: x"));
  EXPECT_TRUE(call({"run", "m.onnx", "--output-dir", "out"}).refused("input 'x' is missing"));
  EXPECT_FALSE(fs::exists(scratch / "out"));
}

TEST_P(Commands, InspectShowsTensorsAndSteps) {
  write("m.onnx", small_model({-1, 3, -1, -1}));
  ASSERT_TRUE(call({"build", "m.onnx", "-o", "m.engine", "--shape", "x:2,3,6,6", "--max-shape", "2x3x9x9"})
                  .printed("built"));
  const Json report = json_of({"inspect", "m.engine"});
  EXPECT_EQ(report["inputs"][0]["max_shape"], Json({2, 3, 9, 9}));
  EXPECT_EQ(report["outputs"][0]["shape"], Json({2, 8, 6, 6}));
  EXPECT_EQ(report["plans"].size(), GetParam() == "cpu" ? 0 : 1);
  EXPECT_EQ(report["int8_share"], 0);
  EXPECT_EQ(report["steps"].at(0)["precision"], "fp32");
  EXPECT_TRUE(call({"inspect", "m.engine"}).printed(report["steps"][0]["tactic"].get<std::string>()));
}

TEST_P(Commands, DetectUsesTheStoredRecipeAndPlan) {
  REQUIRE_CORPUS();
  ASSERT_TRUE(call({"build", faces, "-o", "faces.engine", "--recipe", "ultraface"}).printed("built"));
  fs::remove_all(scratch / "cache");
  const Json line = json_of({"detect", "faces.engine", astronaut, "-o", "new/drawn.png"});
  EXPECT_FALSE(fs::exists(scratch / "cache"));
  EXPECT_EQ(line["source"], astronaut);
  EXPECT_EQ(line["width"], 448);
  EXPECT_EQ(line["height"], 400);
  const Json expected = Json::parse(read_file(corpus_path("expected/ultraface_rfb_320.json")));
  const Json& face = expected["images"]["astronaut.png"]["detections"].at(0);
  ASSERT_EQ(line["detections"].size(), 1);
  EXPECT_EQ(line["detections"][0]["class"], 1);
  EXPECT_NEAR(line["detections"][0]["box"][2].get<double>(), face["x2"].get<double>(), 0.1);
  EXPECT_FALSE(
      std::ranges::equal(read_image(scratch / "new/drawn.png").pixels(), read_image(astronaut).pixels()));

  write("names.txt", "background\nvisage\n");
  const Json changed = json_of({"detect", "faces.engine", "--mean", "127,127,127", astronaut, "--std", "128",
                                "128", "128", "--labels", "names.txt", "--iou", "0.99"});
  EXPECT_GT(changed["detections"].size(), 1);
  EXPECT_EQ(changed["detections"][0]["label"], "visage");
  EXPECT_EQ(changed["detections"][0]["box"], line["detections"][0]["box"]);
  EXPECT_EQ(json_of({"bench", "faces.engine", "--image", astronaut, "--runs", "3", "--profile"})["timed"],
            "pixels to boxes");
}

TEST_P(Commands, DetectPassesOverBadPicturesAndLosesNoFile) {
  REQUIRE_CORPUS();
  const std::string picture = read_file(astronaut);
  for (const char* name : {"a/[1].png", "b/[1].png", "no extension"}) write(name, picture);
  write("cut.png", picture.substr(0, 999));
  const auto detect = [&](Words words) {
    words.insert(words.begin(), {"detect", faces, "--recipe", "ultraface"});
    return call(words);
  };
  const Outcome some = detect({"a/[1].png", "cut.png", "b/[1].png", "no extension", "--json", "-o", "out"});
  EXPECT_TRUE(some.printed("b/[1].png", 1));
  EXPECT_EQ(std::ranges::count(some.out, '\n'), 3);
  EXPECT_NE(some.err.find("cut.png"), std::string::npos);
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch / "out"), {}), 3);

  EXPECT_TRUE(detect({"cut.png"}).refused("cut.png: "));
  EXPECT_TRUE(detect({"a/[1].png", "-o", "a"}).refused("will not be overwritten"));
  EXPECT_TRUE(detect({"a/[1].png", "-o", "drawn.gif"}).refused("drawn.gif"));
  EXPECT_TRUE(detect({"a/[1].png", "b/[1].png", "-o", "drawn.png"}).refused("names a folder"));
  EXPECT_TRUE(detect({"a/[1].png", "--score", "7"}).refused("score"));
  EXPECT_TRUE(
      call({"detect", faces, "a/[1].png", "b/[1].png", "--recipe", "nanodet"}).refused("does not fit"));
  EXPECT_EQ(read_file(scratch / "a/[1].png"), picture);
}

TEST_P(Commands, DetectTakesPicturesOfAnySizeInOneBatch) {
  REQUIRE_CORPUS();
  ASSERT_TRUE(call({"build", corpus_path("models/yunet_n_dynamic.onnx"), "-o", "y.engine", "--recipe",
                    "yunet", "--batch", "2"})
                  .printed("built"));
  const Outcome outcome = call({"detect", "y.engine", astronaut, corpus_path("images/woman.jpg"), astronaut});
  EXPECT_TRUE(outcome.printed("astronaut.png: 1 detection\n"));
  EXPECT_TRUE(outcome.printed("woman.jpg: "));
}

INSTANTIATE_TEST_SUITE_P(Cli, Commands, ::testing::Values("cpu", "cuda"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace boxkiln::testing
