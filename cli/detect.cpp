#include "base/fail.h"
#include "boxkiln/detector.h"
#include "boxkiln/image.h"
#include "console.h"
#include "describe.h"
#include "detect/detector_access.h"
#include "engine/engine_state.h"
#include "json.h"
#include "model_options.h"
#include "picture_paths.h"
#include "show.h"

namespace boxkiln::cli {
namespace {

struct Picture {
  std::size_t source = 0;
  Image image;
};

class Detect final : public Command {
 public:
  void declare(Arguments& arguments) override {
    model_.declare_model(arguments);
    arguments.positional("SOURCE", sources_, "JPEG or PNG files");
    arguments.option("-o,--output", "PATH", "Draw the boxes: a .png or .jpg file for one source, or a folder",
                     store_in(output_));
    arguments.flag("--show", show_, "Draw the boxes to a picture file, and open it if there is a display");
    arguments.flag("--json", json_, "Print one line of JSON for each picture");
    model_.declare_options(arguments);
    arguments.example("boxkiln detect yolox_nano.onnx bus.jpg -o bus.png");
  }

  ExitStatus run() override {
    locate_sources();
    if (!output_.empty()) drawings_ = picture_paths(output_, sources_);
    if (output_.empty() && show_) drawings_ = paths_to_show(sources_, "boxes");
    const Engine engine = model_.open_detector(model_.read());
    Detector detector(engine);
    // A recipe that does not fit is one error, not one for each picture.
    if (sources_.size() > 1) DetectorAccess::prepare(detector);
    std::vector<Picture> batch;
    for (std::size_t source = 0; source < sources_.size(); ++source) {
      attempt([&] { batch.push_back({source, read_image(model_.locate(sources_[source]))}); });
      if (std::ssize(batch) == engine.state().batch() || source + 1 == sources_.size()) {
        detect(detector, batch);
        batch.clear();
      }
    }
    if (failures_ == 0) return kSuccess;
    return failures_ == sources_.size() ? kBadInput : kCheckFailed;
  }

 private:
  void locate_sources() {
    for (std::string& source : sources_) {
      try {
        source = model_.locate(source);
      } catch (const Error&) {
        // It is reported in its turn, like any other bad picture.
      }
    }
  }

  /// A bad picture is named and passed over; a system fault ends the run.
  void attempt(const std::function<void()>& action) {
    try {
      action();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::system) throw;
      print_error(error.what());
      ++failures_;
    }
  }

  /// Empty if the pictures cannot go together: each is then tried alone, to find the one at fault.
  static std::vector<std::vector<Detection>> detect_together(Detector& detector,
                                                             const std::vector<Picture>& batch) {
    std::vector<ImageView> views;
    for (const Picture& picture : batch) views.push_back(picture.image);
    try {
      return views.size() > 1 ? detector.detect(views) : std::vector<std::vector<Detection>>();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::system) throw;
      print_notice(text("a batch failed, so its pictures run one at a time: {}", error.what()));
      return {};
    }
  }

  void detect(Detector& detector, const std::vector<Picture>& batch) {
    const std::vector<std::vector<Detection>> found = detect_together(detector, batch);
    for (std::size_t index = 0; index < batch.size(); ++index) {
      const Picture& picture = batch[index];
      const auto alone = [&] { return detector.detect(picture.image); };
      attempt([&] {
        report(picture, found.empty() ? with_subject(sources_[picture.source], alone) : found[index]);
      });
    }
  }

  void report(const Picture& picture, const std::vector<Detection>& detections) const {
    const std::string& source = sources_[picture.source];
    if (!drawings_.empty())
      write_image(drawings_[picture.source], draw_detections(picture.image, detections));
    if (show_) show_picture(drawings_[picture.source]);
    if (json_) {
      Json list = Json::array();
      for (const Detection& detection : detections) list.push_back(to_json(detection));
      print_json({{"source", source},
                  {"width", picture.image.width()},
                  {"height", picture.image.height()},
                  {"detections", list}});
      return;
    }
    print(text("{}: {} detection{}", source, detections.size(), detections.size() == 1 ? "" : "s"));
    for (const Detection& detection : detections) print("  " + describe(detection));
  }

  ModelOptions model_;
  std::vector<std::string> sources_;
  std::string output_;
  bool json_ = false;
  bool show_ = false;
  std::vector<std::string> drawings_;
  std::size_t failures_ = 0;
};

}  // namespace

CommandEntry detect_command() {
  return {"detect", "Find objects in pictures", std::make_unique<Detect>()};
}

}  // namespace boxkiln::cli
