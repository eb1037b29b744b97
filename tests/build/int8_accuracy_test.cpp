#include <filesystem>
#include <iostream>

#include "base/text.h"
#include "boxkiln/build.h"
#include "check/evaluate.h"
#include "check/samples.h"
#include "engine/engine_file.h"
#include "engine/int8_share.h"
#include "support/corpus.h"
#include "support/devices.h"
#include "support/small_model.h"

namespace boxkiln::testing {
namespace {

class Int8Accuracy : public EngineFixture, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    REQUIRE_CORPUS();
    REQUIRE_DEVICE(GetParam());
    coco_ = read_annotations(corpus_path("coco-mini/instances.json"));
    paths_ = find_pictures(coco_, folder());
  }

  static std::string folder() { return corpus_path("coco-mini/val2017"); }

  /// In FP32 unless there are pictures.
  Engine open(const std::string& model, const std::string& recipe, const std::string& pictures = "") {
    return open_model(corpus_path("models/" + model + ".onnx"),
                      {.precision = pictures.empty() ? Precision::fp32 : Precision::int8,
                       .recipe = Recipe::load(recipe),
                       .tactics = Tactics::own,
                       .calibration_folder = pictures},
                      on(GetParam()));
  }

  Evaluation score(const Engine& engine) const {
    return evaluate(engine, recipe_for_scoring(Recipe::parse(engine.recipe())), coco_, paths_, {});
  }

  double ap_of(const Engine& engine) const { return score(engine).report.all.value().ap; }

  /// Each picture is scored by an engine that was calibrated on the half that it is not in.
  double unseen_ap(const std::string& model, const std::string& recipe) {
    AveragePrecision precision;
    for (const std::size_t half : {0, 1}) {
      const std::filesystem::path pictures = scratch / text("{}{}", model, half);
      std::filesystem::create_directory(pictures);
      for (std::size_t index = half; index < paths_.size(); index += 2)
        std::filesystem::copy(paths_[index], pictures);
      const Evaluation evaluation = score(open(model, recipe, pictures));
      for (std::size_t index = 1 - half; index < paths_.size(); index += 2)
        precision.add(coco_.pictures[index].truth, evaluation.found[index]);
    }
    return precision.report().all.value().ap;
  }

 private:
  Annotations coco_;
  std::vector<std::string> paths_;
};

TEST_P(Int8Accuracy, ThreeDetectorsKeepTheirAp) {
  double lost = 0;
  for (const auto& [model, recipe] :
       {std::pair{"yolox_nano", "yolox"}, {"nanodet_m_320", "nanodet"}, {"fastestdet", "fastestdet"}}) {
    const double exact = ap_of(open(model, recipe));
    const Engine engine = open(model, recipe, folder());
    const double loss = exact - ap_of(engine);
    const double share = int8_share(engine.state(), sample_shapes(engine));
    const double unseen_loss = exact - unseen_ap(model, recipe);
    const GateRecord gate = engine.state().contents().gate.value();
    std::cout << text(
        "{}: AP {:.4f}, loses {:.4f}, or {:.4f} on unseen halves; int8_share {:.3f}; agreement {:.4f} "
        "with {} layers returned\n",
        model, exact, loss, unseen_loss, share, gate.agreement, gate.returned_layers.size());
    EXPECT_LE(loss, 0.025) << model;
    EXPECT_LE(unseen_loss, 0.025) << model;
    EXPECT_GE(share, 0.7) << model;
    lost += loss;
  }
  EXPECT_LE(lost / 3, 0.015);
}

INSTANTIATE_TEST_SUITE_P(Devices, Int8Accuracy, ::testing::Values("cpu", "cuda"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace boxkiln::testing
