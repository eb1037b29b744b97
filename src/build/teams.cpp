#include "build/teams.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "base/cores.h"
#include "base/version.h"
#include "build/source.h"
#include "check/batch_check.h"
#include "check/samples.h"
#include "detect/network.h"
#include "engine/plan_cache.h"
#include "media/codecs.h"

namespace boxkiln::stream {
namespace {

constexpr std::int64_t kMostChosenBatch = 32;
constexpr std::int64_t kMostPixelsInBatch = 16 << 20;
/// While one runs, the others copy their pictures to pinned memory or read their boxes.
constexpr int kDetectorsOnGpu = 4;
/// Threads that each have a picture of their own never wait for each other.
constexpr int kMostDetectorsOnCpu = 8;
constexpr std::int64_t kPicturesForDetector = 16;
constexpr std::size_t kMostWorkingBytes = std::size_t{4} << 30;
/// Each has several files on every engine, and some of those wait behind the network.
constexpr int kJpegDecoders = 4;

int cores_of(const LoadOptions& load) {
  return load.threads > 0 ? load.threads : available_cores();
}

bool is_gpu(const Backend& device) {
  return device.info().id != "cpu";
}

std::int64_t size_of(const Survey& survey) {
  return survey.inputs() + survey.frames;
}

/// 1, unless the pictures are many and all come to one size.
std::int64_t useful_batch(const Engine& engine, const Survey& survey) {
  const Recipe recipe = Recipe::parse(engine.recipe());
  const NetworkFeed feed = feed_for(engine.state(), recipe);
  const std::optional<Canvas> canvas = feed.usual_canvas();
  if (!canvas || feed.canvas_for({.width = 640, .height = 360}) != canvas ||
      feed.canvas_for({.width = 48, .height = 64}) != canvas)
    return 1;
  const std::uint64_t fitting = kMostPixelsInBatch / (canvas->width * canvas->height);
  const std::int64_t most = std::clamp<std::int64_t>(std::bit_floor(fitting), 1, kMostChosenBatch);
  return size_of(survey) >= kLargeJob ? most : std::clamp<std::int64_t>(survey.cameras, 1, most);
}

/// As `build` does. That takes seconds, so a pass is remembered.
void check_rebatching_once(const Engine& engine) {
  const EngineState& state = engine.state();
  const std::string key =
      text("re-batching by {} of {} at {} for {}", build_id(), state.contents().source_hash,
           to_string(engine.inputs()[0].shape), join(names_of(state.graph().outputs)));
  if (state.rebatched_inputs().empty() || read_plan_cache(key)) return;
  check_rebatching(engine);
  try {
    write_plan_cache(key, "passed");
  } catch (const Error&) {
    // Planning will say that the cache cannot be written.
  }
}

class Staffing {
 public:
  Staffing(const Engine& engine, const Survey& survey, const TeamOptions& options)
      : engine_(engine), survey_(survey), options_(options) {}

  /// For all the devices.
  std::vector<Team> teams(std::optional<std::int64_t> batch) const {
    std::vector<Team> all;
    for (std::size_t index = 0; index < options_.devices.size(); ++index) all.push_back(team(index, batch));
    return all;
  }

 private:
  Team team(std::size_t index, std::optional<std::int64_t> batch) const {
    const std::shared_ptr<const Backend>& device = options_.devices[index];
    const int cores = std::max<int>(1, cores_of(options_.load) / std::ssize(options_.devices));
    const int wanted = count_detectors(*device, cores);
    const int threads = is_gpu(*device) ? options_.load.threads : cores / wanted;
    const bool is_as_opened = index == 0 && !batch && (is_gpu(*device) || threads == cores_of(options_.load));
    const Engine engine = is_as_opened ? engine_ : reopened(device, threads, batch);
    if (batch && index == 0) check_rebatching_once(engine);

    Team team;
    team.detectors.emplace_back(engine, batches_for(engine));
    const std::size_t bytes = is_gpu(*device) ? team.detectors[0].arena_bytes() : 0;
    while (std::ssize(team.detectors) < wanted && (team.detectors.size() + 1) * bytes <= kMostWorkingBytes)
      team.detectors.push_back(team.detectors[0].twin());
    return team;
  }

  BatchDetector::Batches batches_for(const Engine& engine) const {
    using enum BatchDetector::Batches;
    if (survey_.is_plain() && survey_.pictures == 1) return one_picture;
    // A GPU takes seconds for a plan, and a CPU as long for an empty place as for a picture.
    const bool fills =
        survey_.cameras == 0 && size_of(survey_) >= std::min(engine.state().batch(), kLargeJob);
    return fills || is_gpu(engine.state().backend()) ? padded : as_they_come;
  }

  int count_detectors(const Backend& device, int cores) const {
    const std::int64_t earned = std::max<std::int64_t>(1, size_of(survey_) / kPicturesForDetector);
    if (is_gpu(device)) return std::min<std::int64_t>(std::max(earned, survey_.cameras), kDetectorsOnGpu);
    // A camera's frame is done soonest with every thread on it.
    int count = survey_.cameras > 0 ? 1 : std::min<std::int64_t>({earned, cores, kMostDetectorsOnCpu});
    while (cores % count > cores / 8) --count;
    return count;
  }

  Engine reopened(const std::shared_ptr<const Backend>& device, int threads,
                  std::optional<std::int64_t> batch) const {
    const EngineState& state = engine_.state();
    ModelSource source{.name = state.name(), .contents = state.contents()};
    apply_options(source, {.batch = batch});
    LoadOptions load = options_.load;
    load.threads = threads;
    // What an engine says as it opens has been said.
    const auto is_open = std::make_shared<bool>(false);
    load.notice = [is_open, notice = load.notice](std::string_view message) {
      if (*is_open && notice) notice(message);
    };
    const auto origin =
        options_.is_engine_file ? EngineState::Origin::engine_file : EngineState::Origin::model;
    Engine engine(
        std::make_shared<const EngineState>(source.name, origin, std::move(source.contents), device, load));
    *is_open = true;
    return engine;
  }

  const Engine& engine_;
  const Survey& survey_;
  const TeamOptions& options_;
};

std::vector<Team> make_detectors(const Engine& engine, const Survey& survey, const TeamOptions& options) {
  const Staffing staffing(engine, survey, options);
  const bool may_choose =
      is_gpu(*options.devices[0]) && !options.has_given_batch && engine.state().batch() == 1;
  const std::int64_t batch = may_choose ? useful_batch(engine, survey) : 1;
  if (batch == 1) return staffing.teams({});
  if (options.is_engine_file) {
    engine.state().notify(text("an engine built with --batch {} would do this job faster", batch));
    return staffing.teams({});
  }
  try {
    engine.state().notify(text("running {} pictures at a time; --batch changes that", batch));
    return staffing.teams(batch);
  } catch (const Error& error) {
    engine.state().notify(text("running one at a time after all: {}", error.what()));
    return staffing.teams({});
  }
}

bool earns_jpeg_decoders(const Survey& survey, const TeamOptions& options) {
  return options.jpeg != JpegDecoding::host && !options.draws && survey.inputs() >= kLargeJob;
}

using JpegDecoders = std::vector<std::unique_ptr<JpegDecoder>>;

/// A decoder's buffers grow with the files that it meets, and each time they do, the whole GPU stalls.
void grow_buffers(const JpegDecoders& decoders) {
  constexpr int kSide = 768;
  const std::string file = encode_jpeg(sample_picture(kSide, kSide));
  const std::vector<std::string_view> group(Flow::kFilesForDevice, file);
  for (const std::unique_ptr<JpegDecoder>& decoder : decoders) decoder->decode(group);
}

/// For every device or for none, since any picture may go to any of them.
std::vector<JpegDecoders> make_jpeg_decoders(const Engine& engine, const Survey& survey,
                                             const TeamOptions& options) {
  const bool is_forced = options.jpeg == JpegDecoding::device;
  if (is_forced && options.draws) fail_input("--jpeg device leaves no pixels on the host to draw on");
  const bool pays = earns_jpeg_decoders(survey, options) && is_gpu(*options.devices[0]);
  std::vector<JpegDecoders> all(options.devices.size());
  try {
    for (std::size_t index = 0; (is_forced || pays) && index < all.size(); ++index) {
      while (all[index].size() < kJpegDecoders)
        all[index].push_back(options.devices[index]->make_jpeg_decoder());
      if (survey.inputs() >= kLargeJob) grow_buffers(all[index]);
    }
    return all;
  } catch (const Error& error) {
    if (is_forced) throw Error(error.kind(), text("--jpeg device: {}", error.what()));
    engine.state().notify(text("the host decodes all JPEG files: {}", error.what()));
    return std::vector<JpegDecoders>(all.size());
  }
}

}  // namespace

std::vector<std::string> split_devices(const std::string& list) {
  std::vector<std::string> devices;
  for (const std::string& part : split(list, ',')) {
    const bool is_ordinal = !part.empty() && std::isdigit(static_cast<unsigned char>(part[0])) != 0 &&
                            !devices.empty() && devices.back().starts_with("cuda:");
    devices.push_back(is_ordinal ? "cuda:" + part : part);
  }
  const auto is_cpu = [](const std::string& device) { return device == "cpu"; };
  const auto is_card = [](const std::string& device) { return device.starts_with("cuda:"); };
  if (devices.size() > 1 && !std::ranges::all_of(devices, is_cpu) && !std::ranges::all_of(devices, is_card))
    fail_input("unknown devices '{}': list cards by their numbers, as in cuda:0,1", list);
  return devices;
}

void ask_for_gpu_queues(const Survey& survey, const TeamOptions& options) {
  if (!earns_jpeg_decoders(survey, options) || std::getenv("CUDA_DEVICE_MAX_CONNECTIONS") != nullptr) return;
  // Each file's colour conversion waits for a JPEG engine, and holds up all that is behind it in its queue.
  ::setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  // Those for copies would grow with it, and each queue takes time to open.
  ::setenv("CUDA_DEVICE_MAX_COPY_CONNECTIONS", "8", 0);
}

int count_workers(const LoadOptions& load, const Survey& survey) {
  return static_cast<int>(survey.is_plain() ? std::min<std::int64_t>(survey.pictures, cores_of(load))
                                            : cores_of(load));
}

std::vector<Team> make_teams(const Engine& engine, const Survey& survey, const TeamOptions& options) {
  std::vector<JpegDecoders> decoders = make_jpeg_decoders(engine, survey, options);
  std::vector<Team> teams = make_detectors(engine, survey, options);
  for (std::size_t index = 0; index < teams.size(); ++index)
    teams[index].jpeg_decoders = std::move(decoders[index]);
  return teams;
}

}  // namespace boxkiln::stream
