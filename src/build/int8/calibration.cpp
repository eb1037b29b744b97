#include "build/int8/calibration.h"

#include "base/fail.h"
#include "build/calibrate.h"
#include "build/int8/cached_scales.h"
#include "build/int8/gate.h"
#include "build/int8/measured_scales.h"
#include "check/samples.h"
#include "detect/network.h"

namespace boxkiln::int8 {
namespace {

/// Two for the gate, and three for each half of the survey.
constexpr int kLeastPictures = 8;
/// With fewer, one near tie moves the agreement by more than most drops allow.
constexpr int kEnoughBoxes = 20;
/// With fewer, whole parts of a network, such as its head for small objects, may go unused.
constexpr int kEnoughHeldBack = 8;

Network network_of(const Engine& engine, std::span<const Shape> shapes) {
  Network network(engine.state(), shapes);
  if (network.candidates.empty()) {
    fail_unsupported(
        "{}: it has no layer that can run in int8, which takes a 2-D convolution or a product with constant "
        "weights that is not kept in fp32",
        engine.state().name());
  }
  return network;
}

/// One pass over the pictures. The network is taken at the size of the first.
class Calibration {
 public:
  Calibration(ModelSource& source, const BuildOptions& build, const LoadOptions& load)
      : source_(source), build_(build), load_(load), engines_(source, load), gate_(source, engines_, load) {}

  void run() {
    const std::string& folder = build_.calibration_folder;
    const double max_drop = build_.max_drop.value_or(kUsualMaxDrop);
    std::optional<Study> study;
    int pictures = 0;
    for_each_picture(folder, load_, [&](const FolderPicture& picture) {
      if (!study) study.emplace(start(picture.image));
      ++pictures;
      if (!gate_.holds_back(picture)) study->survey.add(study->gauge.measure(picture.image));
    });
    if (!study || pictures < kLeastPictures) {
      fail_input("{}: too few pictures: int8 needs at least {} that can be read, but there {}", folder,
                 kLeastPictures, pictures == 1 ? "is 1" : text("are {}", pictures));
    }
    if (!gate_.has_pictures()) complain_of_no_boxes(pictures, max_drop);
    std::vector<Candidate> layers = scales_from(*study);
    EngineContents& contents = source_.contents;
    contents.settings.kept.measured = study->gauge.beyond_half();
    study.reset();
    if (!gate_.has_pictures()) {
      contents.settings.scales = table_of(worth_quantizing(layers));
      return;
    }
    Gate::Verdict verdict = gate_.admit(std::move(layers), max_drop);
    if (verdict.record.boxes < kEnoughBoxes && load_.notice) {
      load_.notice(
          text("{}: the model finds little in these pictures, so the agreement rests on fewer than {} boxes",
               folder, kEnoughBoxes));
    } else if (verdict.record.pictures < kEnoughHeldBack && load_.notice) {
      load_.notice(
          text("{}: the agreement rests on fewer than {} held-back pictures, so others may fare worse",
               folder, kEnoughHeldBack));
    }
    contents.settings.scales = table_of(verdict.layers);
    contents.settings.kept.pinned.merge(verdict.pins);
    contents.gate = std::move(verdict.record);
  }

 private:
  struct Study {
    Network network;
    Survey survey;
    Gauge gauge;
  };

  Study start(const ImageView& picture) const {
    const Engine engine = engines_.fp32();
    const NetworkFeed feed = feed_for(engine.state(), Recipe::parse(engine.recipe()));
    Network network = network_of(engine, feed.shapes(feed.canvas_for(picture), feed.least_batch()));
    Survey survey(network, load_.threads);
    Gauge gauge(engine, load_.threads, survey.taps());
    return {std::move(network), std::move(survey), std::move(gauge)};
  }

  void complain_of_no_boxes(int pictures, double max_drop) const {
    const std::string finding =
        text("{}: the model finds nothing in its {} pictures", build_.calibration_folder, pictures);
    if (max_drop < 1) {
      fail_input(
          "{}, so they show neither the ranges that objects bring nor what int8 loses; give pictures of what "
          "it "
          "detects, or check the recipe and --score",
          finding);
    }
    if (load_.notice) load_.notice(finding + ", so nothing shows what int8 loses");
  }

  std::vector<Candidate> scales_from(const Study& study) const {
    if (!build_.calibration_cache.empty())
      return cached_scales(source_.contents.graph, study.network, build_.calibration_cache, load_);
    std::vector<Candidate> layers = measured_scales(study.network, study.survey);
    if (layers.empty())
      fail_input("{}: its pictures bring every layer nothing but zeros, which give no scales",
                 build_.calibration_folder);
    return layers;
  }

  ModelSource& source_;
  const BuildOptions& build_;
  const LoadOptions& load_;
  TrialEngines engines_;
  Gate gate_;
};

}  // namespace

void calibrate(ModelSource& source, const BuildOptions& build, const LoadOptions& load) {
  EngineContents& contents = source.contents;
  make_names_unique(contents.graph);
  contents.gate.reset();
  if (!build.calibration_folder.empty()) {
    Calibration(source, build, load).run();
    return;
  }
  const Engine engine = TrialEngines(source, load).fp32();
  const Network network = network_of(engine, sample_shapes(engine));
  contents.settings.scales =
      table_of(worth_quantizing(cached_scales(contents.graph, network, build.calibration_cache, load)));
}

}  // namespace boxkiln::int8
