#include <malloc.h>

#include <algorithm>
#include <csignal>

#include "backend/modules.h"
#include "base/utf8.h"
#include "build/teams.h"
#include "console.h"
#include "describe.h"
#include "detect/results/formats.h"
#include "detect/results/recorder.h"
#include "interruption.h"
#include "job_progress.h"
#include "model_options.h"
#include "show.h"
#include "values.h"

namespace boxkiln::cli {
namespace {

using stream::Item;
using stream::JpegDecoding;

constexpr std::chrono::milliseconds kTick{50};
constexpr int kMostVideoThreads = 16;
constexpr double kMostLatency = 60'000;

/// Standard output, and the desktop's viewer.
class Printer final : public stream::Writer {
 public:
  enum class Style { none, words, json };

  Printer(Style style, bool opens_drawings) : style_(style), opens_drawings_(opens_drawings) {}

  std::string prepare(const Item& item) const override {
    if (style_ != Style::words) return style_ == Style::json ? stream::json_line(item) : "";
    const std::size_t count = item.detections.size();
    const std::string frame = item.kind == Item::Kind::frame ? text(", frame {}", item.frame) : "";
    std::string lines =
        text("{}{}: {} detection{}", printable(item.input->name), frame, count, count == 1 ? "" : "s");
    for (const Detection& detection : item.detections) lines += "\n  " + describe(detection);
    return printable_line(lines);
  }

  void write(const Item& item, std::string_view prepared) override {
    if (opens_drawings_) show_picture(item.input->drawing_path);
    pending_ += prepared;
  }

  void flush() override {
    print_lines(pending_);
    pending_.clear();
  }

 private:
  Style style_;
  bool opens_drawings_;
  std::string pending_;
};

JpegDecoding parse_jpeg(const std::string& value) {
  if (value == "auto") return JpegDecoding::automatic;
  if (value == "host") return JpegDecoding::host;
  if (value == "device") return JpegDecoding::device;
  fail_input("expected auto, host or device, got '{}'", value);
}

stream::Clock::duration parse_latency(const std::string& value) {
  const double milliseconds = parse_number(value);
  if (milliseconds < 0 || milliseconds > kMostLatency)
    fail_input("expected 0 to {} milliseconds, got '{}'", kMostLatency, value);
  return std::chrono::microseconds(static_cast<std::int64_t>(1000 * milliseconds));
}

/// By default each picture's memory goes back to the kernel, and threads queue for its lock to get it again.
void keep_freed_memory() {
  ::mallopt(M_MMAP_THRESHOLD, 32 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

class Detect final : public Command {
 public:
  void declare(Arguments& arguments) override {
    model_.declare_model(arguments);
    arguments.positional(
        "SOURCE", job_.sources.names,
        "Pictures, videos, folders, 'patterns', .txt lists of them, rtsp://... or /dev/videoN");
    arguments.option(
        "-o,--output", "PATH",
        "Write results to a .jsonl, .json (COCO) or .csv file. Draw the boxes to a .png, .jpg or "
        ".mp4 file for one source, or into a folder. Repeatable",
        append_to(output_paths_), Arguments::Values::repeated);
    arguments.option("--yolo", "DIR", "Write a YOLO text file for each picture and frame",
                     store_in(job_.outputs.labels_folder));
    arguments.flag("--show", show_,
                   "Show the boxes: in a window, or for picture files in the desktop's viewer");
    arguments.flag("--json", json_, "Print one line of JSON for each picture and frame");
    arguments.flag("--resume", job_.resumes, "Go on from where the same command was stopped or killed");
    arguments.option("--latency", "MS", "How long a picture may wait for its batch to fill; 10 by default",
                     [this](const std::string& value) { pipeline_.latency = parse_latency(value); });
    arguments.option("--jpeg", "auto|host|device",
                     "Where JPEG files are decoded; auto has a GPU do large jobs",
                     [this](const std::string& value) { teams_.jpeg = parse_jpeg(value); });
    model_.declare_options(arguments);
    arguments.example("boxkiln detect yolox_nano.onnx photos/ -o results.jsonl");
  }

  ExitStatus run() override {
    // A reader that has gone is then an error like a full disk.
    std::signal(SIGPIPE, SIG_IGN);
    plan_job();
    stream::ask_for_gpu_queues(job_.survey, teams_);
    const std::unique_ptr<Window> window =
        show_ && !job_.survey.is_plain() ? open_window("Boxkiln") : nullptr;
    Printer printer(printing_style(), show_ && !window);
    job_.window = window.get();
    job_.printer = &printer;

    const Engine engine = open_engine();
    stream::Recorder recorder(job_, engine);
    if (recorder.progress().is_finished) {
      recorder.finish(true);
    } else {
      detect(stream::make_teams(engine, job_.survey, teams_), recorder);
    }
    if (recorder.progress().failures == 0) return kSuccess;
    return recorder.progress().results == 0 ? kBadInput : kCheckFailed;
  }

 private:
  void plan_job() {
    stream::Outputs& outputs = job_.outputs;
    for (const std::string& path : output_paths_) outputs.add(path);
    job_.sources.locate = [this](const std::string& name) { return model_.locate(name); };
    job_.sources.skipped_folder = outputs.drawing_folder;
    job_.survey = stream::survey(job_.sources);
    stream::check_outputs(outputs, job_.sources, job_.survey, model_.input_files());
    if (show_ && job_.survey.is_plain() && !outputs.draws())
      outputs.drawing_files = paths_to_show(job_.sources.names, "boxes");
    teams_.draws = show_ || outputs.draws();
    job_.settings = text("jpeg {}", static_cast<int>(teams_.jpeg));
    job_.notice = print_notice;
    job_.on_fault = print_error;
  }

  Printer::Style printing_style() const {
    if (json_) return Printer::Style::json;
    const bool has_files = !job_.outputs.files.empty() || !job_.outputs.labels_folder.empty();
    return has_files ? Printer::Style::none : Printer::Style::words;
  }

  Engine open_engine() {
    const std::vector<std::string> devices = stream::split_devices(model_.load().device);
    model_.use_device(devices[0]);
    ModelSource source = model_.read();
    teams_.is_engine_file = source.is_engine;
    Engine engine = model_.open_detector(std::move(source));
    teams_.devices = {open_backend(engine.device())};
    for (std::size_t index = 1; index < devices.size(); ++index)
      teams_.devices.push_back(open_backend(devices[index]));
    teams_.load = model_.load();
    teams_.has_given_batch = model_.gives_batch();
    return engine;
  }

  std::unique_ptr<VideoReader> open_reader(const std::string& source, VideoOptions options) const {
    const std::int64_t at_once = std::max<std::int64_t>(1, job_.survey.videos + job_.survey.cameras);
    options.threads =
        std::clamp<int>(pipeline_.workers / at_once, std::min(pipeline_.workers, 2), kMostVideoThreads);
    try {
      return open_video(source, options);
    } catch (const Error& error) {
      // A folder of photos does not need FFmpeg for the sake of one clip in it.
      if (job_.survey.pictures == 0) throw;
      throw Error(ErrorKind::unsupported, error.what());
    }
  }

  void detect(std::vector<stream::Team> teams, stream::Recorder& recorder) {
    keep_freed_memory();
    pipeline_.next_input = [&] { return recorder.next_input(); };
    pipeline_.prepare = [&](Item& item) { recorder.prepare(item); };
    pipeline_.open = std::bind_front(&Detect::open_reader, this);
    pipeline_.notice = print_notice;
    pipeline_.workers = stream::count_workers(model_.load(), job_.survey);

    const Interruption interruption;
    recorder.start();
    JobProgress progress(job_.sources, job_.survey, recorder.progress());
    stream::Pipeline pipeline(std::move(teams), pipeline_);
    const auto is_stopped = [&] {
      return Interruption::has_come() || (job_.window != nullptr && job_.window->closed());
    };
    while (!pipeline.is_over() && !is_stopped()) {
      recorder.record(pipeline.next(kTick));
      progress.update(recorder.progress(), pipeline);
    }
    const std::string summary = progress.summary(recorder.progress());
    pipeline.stop();
    const bool is_complete = pipeline.has_finished_files();
    recorder.finish(is_complete);

    for (const stream::CameraCounts& camera : pipeline.cameras())
      print_notice(text("{}: {} frames, {} dropped", camera.name, camera.frames, camera.dropped));
    if (!job_.survey.is_plain()) print_notice(summary);
    if (is_complete) return;
    print_notice(recorder.can_resume() ? "stopped; add --resume to go on from here" : "stopped");
    Interruption::pass_on();
  }

  ModelOptions model_;
  std::vector<std::string> output_paths_;
  bool json_ = false;
  bool show_ = false;
  stream::Job job_;
  stream::TeamOptions teams_;
  stream::PipelineOptions pipeline_;
};

}  // namespace

CommandEntry detect_command() {
  return {"detect", "Find objects in pictures, folders, videos and cameras", std::make_unique<Detect>()};
}

}  // namespace boxkiln::cli
