#include "support/corpus.h"

#include <iostream>
#include <nlohmann/json.hpp>

#include "base/convert.h"
#include "base/files.h"
#include "base/text.h"
#include "boxkiln/build.h"
#include "boxkiln/detector.h"
#include "boxkiln/image.h"
#include "check/batch_check.h"
#include "detect/detector_access.h"
#include "detect/reference.h"
#include "engine/engine_state.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/small_model.h"

namespace boxkiln::testing {
namespace {

using Detections = std::vector<Detection>;

struct Model {
  std::string file;
  std::string preset;
};

const std::vector<Model>& models() {
  static const std::vector<Model> all{{"yolox_nano", "yolox"},      {"nanodet_m_320", "nanodet"},
                                      {"fastestdet", "fastestdet"}, {"picodet_xs_320_nms", "picodet"},
                                      {"deimv2_atto", "rtdetr"},    {"ultraface_rfb_320", "ultraface"},
                                      {"yunet_n_dynamic", "yunet"}, {"blazeface_front_128", "blazeface"}};
  return all;
}

Engine open(const Model& model, const std::string& device, const BuildOptions& build = {}) {
  return open_model(corpus_path("models/" + model.file + ".onnx"), build, {.device = device});
}

Image photo(const std::string& name) {
  return read_image(corpus_path("images/" + name));
}

Detections detections_of(const nlohmann::json& list) {
  Detections all;
  for (const auto& item : list) {
    all.push_back({item["class"], "", item["score"], {item["x1"], item["y1"], item["x2"], item["y2"]}});
  }
  return all;
}

/// Counts the boxes that differ from those expected, and prints each.
struct Tally {
  static constexpr float kScoreMargin = 0.03F;
  static constexpr float kLeastIou = 0.9F;

  void compare(const std::string& where, Detections found, const Detections& expected,
               const Detections& near_misses, float threshold) {
    boxes += std::ssize(expected);
    for (const Detection& wanted : expected) {
      if (!claim(found, wanted) && wanted.score > threshold + kScoreMargin) report(where, "missing", wanted);
    }
    for (const Detection& allowed : near_misses) claim(found, allowed);
    for (const Detection& extra : found) report(where, "unexpected", extra);
  }

  bool claim(Detections& found, const Detection& wanted) {
    const auto fit = [&](const Detection& it) {
      const bool alike = it.class_id == wanted.class_id && std::abs(it.score - wanted.score) <= kScoreMargin;
      return alike ? intersection_over_union(it.box, wanted.box) : 0;
    };
    const auto best = std::ranges::max_element(found, {}, fit);
    if (best == found.end() || fit(*best) < kLeastIou) return false;
    worst_score_gap = std::max(worst_score_gap, std::abs(best->score - wanted.score));
    worst_iou = std::min(worst_iou, fit(*best));
    found.erase(best);
    return true;
  }

  void report(const std::string& where, const char* what, const Detection& it) {
    ++differing;
    std::cout << text("{}: {} class {}, score {:.4f}, box {:.1f} {:.1f} {:.1f} {:.1f}\n", where, what,
                      it.class_id, it.score, it.box.x1, it.box.y1, it.box.x2, it.box.y2);
  }

  std::int64_t boxes = 0;
  std::int64_t differing = 0;
  float worst_score_gap = 0;
  float worst_iou = 1;
};

void expect_same(const Detections& found, const Detections& expected, const std::string& where) {
  Tally tally;
  tally.compare(where, found, expected, {}, -1);
  EXPECT_EQ(tally.differing, 0) << where;
}

struct Target {
  std::string name;
  std::string device;
  Precision precision;
};

void PrintTo(const Target& target, std::ostream* out) {
  *out << target.name;
}

class CorpusDetections : public EngineFixture, public ::testing::WithParamInterface<Target> {
 protected:
  void SetUp() override {
    REQUIRE_CORPUS();
    REQUIRE_DEVICE(GetParam().device);
  }

  static Engine engine_for(const Model& model, std::optional<std::int64_t> batch = {}) {
    return open(model, GetParam().device, {.precision = GetParam().precision, .batch = batch});
  }
};

TEST_P(CorpusDetections, AreTheExpectedOnes) {
  Tally tally;
  for (const Model& model : models()) {
    const auto expected = nlohmann::json::parse(read_file(corpus_path("expected/" + model.file + ".json")));
    ASSERT_EQ(expected["images"].size(), 8);
    // With no recipe, and under a name that says nothing.
    const std::string renamed = write("a.onnx", read_file(corpus_path("models/" + model.file + ".onnx")));
    Detector detector(
        open_model(renamed, {.precision = GetParam().precision}, {.device = GetParam().device}));
    EXPECT_EQ(detector.recipe().to_json(), Recipe::load(model.preset).to_json());
    for (const auto& [name, image] : expected["images"].items()) {
      const Detections found = detector.detect(photo(name));
      EXPECT_TRUE(std::ranges::is_sorted(found, std::greater{}, &Detection::score));
      tally.compare(model.file + " on " + name, found, detections_of(image["detections"]),
                    detections_of(image["near_misses"]), expected["score_threshold"]);
    }
  }
  std::cout << text(
      "{} of {} boxes differ; among the rest, scores are within {:.4f} and IoU is at least {:.4f}\n",
      tally.differing, tally.boxes, tally.worst_score_gap, tally.worst_iou);
  EXPECT_LE(tally.differing, 0.02 * tally.boxes);
  // No photo has a tie so near that the rounding of FP32 decides it.
  if (GetParam().precision == Precision::fp32) {
    EXPECT_EQ(tally.differing, 0);
  }
}

TEST_P(CorpusDetections, InABatchAreThoseOfSinglePictures) {
  const std::vector<Image> photos{photo("crowd.jpg"), photo("woman.jpg"), photo("astronaut.png")};
  const std::vector<ImageView> views(photos.begin(), photos.end());
  for (const Model& model : {models()[4], models()[6]}) {
    Detector detector(engine_for(model, 2), Recipe::load(model.preset));
    const std::vector<Detections> together = detector.detect(views);
    ASSERT_EQ(together.size(), views.size());
    for (std::size_t index = 0; index < views.size(); ++index) {
      EXPECT_FALSE(together[index].empty());
      expect_same(together[index], detector.detect(views[index]), model.file);
    }
  }
}

TEST_P(CorpusDetections, AtABatchOfThreeAreEachPhotosOwn) {
  const std::vector<std::string> names{"crowd.jpg", "woman.jpg", "astronaut.png"};
  const std::vector<Image> photos{photo(names[0]), photo(names[1]), photo(names[2])};
  const std::vector<ImageView> views(photos.begin(), photos.end());
  Tally tally;
  for (const Model& model : models()) {
    const auto expected = nlohmann::json::parse(read_file(corpus_path("expected/" + model.file + ".json")));
    Detector detector(engine_for(model, 3), Recipe::load(model.preset));
    const std::vector<Detections> together = detector.detect(views);
    for (std::size_t index = 0; index < names.size(); ++index) {
      const nlohmann::json& image = expected["images"][names[index]];
      tally.compare(model.file + " on " + names[index], together.at(index),
                    detections_of(image["detections"]), detections_of(image["near_misses"]),
                    expected["score_threshold"]);
    }
  }
  EXPECT_EQ(tally.boxes, 100);
  EXPECT_LE(tally.differing, GetParam().precision == Precision::fp32 ? 0 : 0.02 * tally.boxes);
}

TEST_P(CorpusDetections, NeedTheHostOnlyForSizesThatDependOnData) {
  for (const Model& model : models()) {
    Detector detector(engine_for(model), Recipe::load(model.preset));
    detector.detect(Image(64, 48));
    for (const StepInfo& step : DetectorAccess::program(detector).steps()) {
      EXPECT_TRUE(step.tactic != "host" || model.preset == "picodet") << model.file << ": " << step.name;
    }
  }
}

TEST_P(CorpusDetections, StayTheSameAfterMoreSizesThanAreCached) {
  Detector detector(engine_for(models()[6]), Recipe::load("yunet"));
  const Image image = photo("astronaut.png");
  const Detections before = detector.detect(image);
  ASSERT_FALSE(before.empty());
  for (int width = 1; width < 300; width += 32) EXPECT_TRUE(detector.detect(Image(width, 1)).empty());
  expect_same(detector.detect(image), before, "yunet");
}

INSTANTIATE_TEST_SUITE_P(Devices, CorpusDetections,
                         ::testing::Values(Target{"cpu_fp32", "cpu", Precision::fp32},
                                           Target{"cuda_fp32", "cuda", Precision::fp32},
                                           Target{"cuda_fp16", "cuda", Precision::fp16}),
                         ::testing::PrintToStringParamName());

class CorpusRecipes : public EngineFixture {
 protected:
  void SetUp() override {
    REQUIRE_CORPUS();
    REQUIRE_DEVICE("cpu");
  }
};

TEST_F(CorpusRecipes, GiveTheSameBoxesAroundTheBareNetwork) {
  const Image image = photo("astronaut.png");
  for (const Model& model : models()) {
    const Engine engine = open(model, "cpu");
    const Recipe recipe = Recipe::load(model.preset);
    const Detections found =
        decode_outputs(engine, recipe, image, Context(engine).run(network_inputs(engine, recipe, image)));
    EXPECT_FALSE(found.empty()) << model.file;
    expect_same(found, Detector(engine, recipe).detect(image), model.file);
  }
}

TEST_F(CorpusRecipes, RebatchedNetworksPassTheirCheckAndAreFusedAsBefore) {
  const auto steps_of = [](const Engine& engine) {
    std::vector<std::string> steps;
    for (const StepInfo& step : engine.state().network(*engine.state().tuned_shapes())->steps()) {
      if (step.multiply_adds > 0)
        steps.push_back(text("{} {}", step.op, step.multiply_adds / engine.state().batch()));
    }
    return steps;
  };
  for (const int index : {0, 1, 2, 3, 5, 7}) {
    const Engine engine = open(models()[index], "cpu", {.batch = 3});
    EXPECT_NO_THROW(check_rebatching(engine)) << models()[index].file;
    EXPECT_EQ(steps_of(engine), steps_of(open(models()[index], "cpu"))) << models()[index].file;
  }
}

TEST_F(CorpusRecipes, TheCheckCatchesAGraphWhoseInputAloneWasChanged) {
  const Engine engine = open(models()[0], "cpu", {.batch = 3});
  EXPECT_ERROR(check_batched_graph(engine, engine.state().graph(), 3), "is not that of single runs");
}

TEST_F(CorpusRecipes, KnowHowManyClassesEachModelHas) {
  const std::vector<int> classes{80, 80, 80, 80, 80, 2, 1, 1};
  for (std::size_t index = 0; index < classes.size(); ++index) {
    const Recipe recipe = Recipe::load(models()[index].preset).with({.labels = "coco91"});
    EXPECT_ERROR(Detector(open(models()[index], "cpu"), recipe).detect(Image(32, 32)),
                 text("91 labels, but the model has {} classes", classes[index]));
  }
}

TEST_F(CorpusRecipes, ReadAnyNumberOfPicoDetRows) {
  const Engine engine = open(models()[3], "cpu");
  const auto decode = [&](const Shape& shape, const std::vector<float>& values) {
    const std::vector<Tensor> outputs{make_tensor(shape, values), Tensor(DataType::int32, {1})};
    return decode_outputs(engine, Recipe::load("picodet"), Image(50, 50), outputs);
  };
  EXPECT_TRUE(decode({0, 6}, {}).empty());
  expect_same(decode({2, 6}, {-1, 1, 0, 0, 0, 0, 5, 0.9F, 1, 2, 30, 400}), {{5, "", 0.9F, {1, 2, 30, 50}}},
              "padded");
  EXPECT_THROW(decode({6, 7}, std::vector<float>(42)), Error);
}

TEST_F(CorpusRecipes, FitNoOtherFamily) {
  for (const Model& model : models()) {
    const Engine engine = open(model, "cpu");
    for (const std::string& preset : Recipe::preset_names()) {
      if (preset == model.preset) continue;
      EXPECT_ERROR(Detector(engine, Recipe::load(preset)).detect(Image(320, 256)),
                   model.file + ".onnx: recipe '" + preset + "' does not fit");
    }
  }
}

}  // namespace
}  // namespace boxkiln::testing
