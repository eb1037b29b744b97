#include "detect/pipeline/pipeline.h"

#include <algorithm>
#include <utility>

#include "base/cores.h"
#include "base/fail.h"
#include "base/files.h"
#include "detect/sources/file_facts.h"
#include "engine/engine_state.h"
#include "media/codecs.h"

namespace boxkiln::stream {
namespace {

constexpr std::size_t kListedAtOnce = 32;
/// A worker that has read this much leaves the rest of its task, so that large pictures keep to the limit.
constexpr std::size_t kMostBytesInTask = 8 << 20;
/// A video's decoder has threads of its own.
constexpr int kWorkersForVideo = 2;
constexpr int kMostVideos = 16;

FlowLimits limits_for(const std::vector<Team>& teams, const PipelineOptions& options) {
  FlowLimits limits{
      .workers = static_cast<std::size_t>(options.workers),
      .videos = static_cast<std::size_t>(std::clamp(options.workers / kWorkersForVideo, 2, kMostVideos)),
      .pictures = static_cast<std::size_t>(options.workers),
      .bytes = options.bytes * teams.size(),
      .latency = options.latency};
  for (const Team& team : teams) {
    const std::size_t batch = team.detectors.at(0).engine().state().batch();
    limits.batches.push_back(batch);
    // Each has a group in hand, and another waiting.
    limits.pictures +=
        2 * (batch * team.detectors.size() + Flow::kFilesForDevice * team.jpeg_decoders.size());
  }
  return limits;
}

std::unique_ptr<Item> make_item(Item::Kind kind, const std::shared_ptr<const Input>& input) {
  return std::make_unique<Item>(Item{.kind = kind, .input = input, .fault = input->fault});
}

/// A bad input becomes the item's fault.
template <class Action>
void attempt(Item& item, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::system) throw;
    item.fault = error.what();
  }
}

}  // namespace

Pipeline::Pipeline(std::vector<Team> teams, PipelineOptions options)
    : teams_(std::move(teams)),
      options_(std::move(options)),
      has_jpeg_decoders_(
          std::ranges::any_of(teams_, [](const Team& team) { return !team.jpeg_decoders.empty(); })),
      flow_(limits_for(teams_, options_)) {
  try {
    start_threads();
  } catch (const std::system_error& error) {
    stop();
    fail_system("cannot start a thread: {}", error.what());
  }
}

Pipeline::~Pipeline() {
  stop();
}

void Pipeline::stop() {
  flow_.stop();
  stop_.request_stop();
  threads_.clear();
  videos_.clear();
}

void Pipeline::start_threads() {
  const auto add = [&](std::function<void()> work) { threads_.emplace_back() = start(std::move(work)); };
  add([this] { list_inputs(); });
  for (int worker = 0; worker < options_.workers; ++worker) add([this] { work(); });
  for (std::size_t device = 0; device < teams_.size(); ++device) {
    for (BatchDetector& detector : teams_[device].detectors)
      add([this, device, &detector] { detect(device, detector); });
    for (const std::unique_ptr<JpegDecoder>& decoder : teams_[device].jpeg_decoders)
      add([this, device, &decoder] { decode_on_device(device, *decoder); });
  }
}

std::jthread Pipeline::start(std::function<void()> work) {
  return std::jthread([this, work = std::move(work)] {
    share_cores_on_this_thread();
    try {
      work();
    } catch (...) {
      flow_.stop(std::current_exception());
    }
  });
}

void Pipeline::list_inputs() {
  Items listed;
  while (std::optional<Input> next = options_.next_input()) {
    const auto input = std::make_shared<const Input>(std::move(*next));
    const bool is_picture = input->kind == Input::Kind::picture;
    listed.push_back(make_item(is_picture ? Item::Kind::picture : Item::Kind::video_start, input));
    if (!is_picture) listed.back()->file_bytes = FileFacts(input->path).bytes;
    if (is_picture && listed.size() < kListedAtOnce) continue;
    if (!flow_.add_pictures(std::exchange(listed, {})) || (!is_picture && !start_video(input))) return;
  }
  if (flow_.add_pictures(std::move(listed))) flow_.end_inputs();
}

bool Pipeline::start_video(const std::shared_ptr<const Input>& input) {
  Lane* lane = flow_.open_lane(input->name, input->kind == Input::Kind::video);
  if (lane == nullptr) return false;
  videos_.remove_if([](const VideoThread& video) { return video.has_ended.load(); });
  VideoThread& video = videos_.emplace_back();
  video.thread = start([this, input, lane, &video] {
    read_video(input, *lane);
    video.has_ended = true;
  });
  return true;
}

void Pipeline::read_video(const std::shared_ptr<const Input>& input, Lane& lane) {
  std::unique_ptr<Item> end = make_item(Item::Kind::video_end, input);
  std::unique_ptr<VideoReader> reader;
  attempt(*end, [&] {
    reader = options_.open(input->path, {.stop = stop_.get_token(),
                                         .first_frame = input->first_frame,
                                         .seconds_before = input->seconds_before,
                                         .notice = options_.notice});
    const VideoInfo info = reader->info();
    if (info.live) flow_.mark_live(lane);
    while (flow_.wait_for_room(lane)) {
      auto frame = reader->next();
      if (!frame) break;
      std::unique_ptr<Item> item = make_item(Item::Kind::frame, input);
      item->frame = frame->index;
      item->seconds = frame->seconds;
      item->frame_rate = info.frame_rate;
      item->view = item->image = std::move(frame->image);
      flow_.add_frame(lane, std::move(item), reader->dropped());
    }
  });
  flow_.close_lane(lane, std::move(end), reader ? reader->dropped() : 0);
}

void Pipeline::work() {
  for (Flow::Task task = flow_.next_task(); !task.items.empty(); task = flow_.next_task()) {
    if (task.is_reading) {
      read(task.items);
      flow_.return_read(std::move(task.items));
      continue;
    }
    for (const std::unique_ptr<Item>& item : task.items) {
      if (item->fault.empty()) attempt(*item, [&] { options_.prepare(*item); });
      item->view.pixels = nullptr;
      item->image = {};
      item->on_device = {};
    }
    flow_.return_prepared(std::move(task.items));
  }
}

void Pipeline::read(const Items& items) const {
  std::size_t bytes = 0;
  for (const std::unique_ptr<Item>& item : items) {
    if (bytes > kMostBytesInTask) return;
    const std::string& path = item->input->path;
    attempt(*item, [&] {
      std::string file = item->is_for_host ? std::move(item->file) : read_file(path);
      item->file_bytes = std::ssize(file);
      const auto size = has_jpeg_decoders_ && !item->is_for_host ? size_of_plain_jpeg(file) : std::nullopt;
      if (size) {
        item->view = *size;
        item->file = std::move(file);
      } else {
        item->view = item->image = with_subject(path, [&] { return decode_image(file); });
      }
    });
    if (!item->fault.empty()) item->file_bytes = FileFacts(path).bytes;
    bytes += item->pixel_bytes();
  }
}

void Pipeline::decode_on_device(std::size_t device, JpegDecoder& decoder) {
  for (Items items = flow_.next_files(); !items.empty(); items = flow_.next_files()) {
    std::vector<std::string_view> files;
    for (const std::unique_ptr<Item>& item : items) files.push_back(item->file);
    std::vector<std::optional<DevicePicture>> pictures = decoder.decode(files);
    for (std::size_t index = 0; index < items.size(); ++index) {
      std::optional<DevicePicture>& picture = pictures.at(index);
      if (!picture) continue;
      Item& item = *items[index];
      item.on_device = std::move(*picture);
      item.view = item.on_device.view;
      std::string().swap(item.file);
    }
    flow_.return_decoded(device, std::move(items));
  }
}

void Pipeline::detect(std::size_t device, BatchDetector& detector) {
  for (Items items = flow_.next_batch(device); !items.empty(); items = flow_.next_batch(device)) {
    detector.detect(items);
    flow_.return_batch(std::move(items));
  }
}

}  // namespace boxkiln::stream
