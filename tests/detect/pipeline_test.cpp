#include "detect/pipeline/pipeline.h"

#include <algorithm>
#include <condition_variable>
#include <filesystem>
#include <map>

#include "base/convert.h"
#include "base/files.h"
#include "build/source.h"
#include "build/teams.h"
#include "detect/fake_card.h"
#include "engine/engine_state.h"
#include "media/codecs.h"
#include "support/devices.h"
#include "support/environment.h"
#include "support/errors.h"
#include "support/onnx_writer.h"
#include "support/small_model.h"

namespace boxkiln::testing {
namespace {

using namespace stream;
using namespace std::chrono_literals;

/// One box. Its class is the picture's red, and its score 0.5 + green / 1000 + blue / 100: much blue is a
/// fault.
std::string colour_model(const Shape& input) {
  const std::vector<float> weights{0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0.001F, 0, 0, 0, 0, 0, 0.01F, 0};
  return OnnxWriter()
      .input("picture", input)
      .constant("rows", make_tensor<std::int64_t>({3}, {1, 1, 3}))
      .constant("weights", make_tensor<float>({3, 6}, weights))
      .constant("start", make_tensor<float>({6}, {0, 0, 4, 4, 0.5F, 0}))
      .node("GlobalAveragePool", {"picture"}, {"mean"})
      .node("Reshape", {"mean", "rows"}, {"row"})
      .node("Round", {"row"}, {"colour"})
      .node("MatMul", {"colour", "weights"}, {"part"})
      .node("Add", {"part", "start"}, {"boxes"})
      .output("boxes")
      .bytes();
}

Image plain_picture(int red, int blue = 0, int width = 16, int height = 16) {
  Image image(width, height);
  for (std::size_t at = 0; at < image.pixels().size(); at += 3) {
    image.pixels()[at] = red;
    image.pixels()[at + 2] = blue;
  }
  return image;
}

/// Frame n is red n, up to 200. A live one waits for the pipeline to stop once it has given them all.
class FakeVideo final : public VideoReader {
 public:
  FakeVideo(VideoInfo info, const VideoOptions& options, std::atomic<int>& read)
      : info_(info), stop_(options.stop), read_(read) {}

  VideoInfo info() const override { return info_; }
  std::int64_t dropped() const override { return info_.live ? 7 : 0; }

  std::optional<VideoFrame> next() override {
    if (given_ < info_.frames) {
      ++read_;
      const std::int64_t index = given_++;
      return VideoFrame{plain_picture(index % 200), index, index / 10.0};
    }
    std::mutex mutex;
    std::unique_lock lock(mutex);
    if (info_.live) std::condition_variable_any().wait(lock, stop_, [] { return false; });
    return std::nullopt;
  }

 private:
  VideoInfo info_;
  std::stop_token stop_;
  std::atomic<int>& read_;
  std::int64_t given_ = 0;
};

class Pipelines : public EngineFixture {
 protected:
  void SetUp() override {
    REQUIRE_DEVICE("cpu");
    load.threads = options.workers = 4;
    load.notice = [this](std::string_view message) { (notices += message) += '\n'; };
    options.next_input = [this]() -> std::optional<Input> {
      return listed < inputs.size() ? std::optional(inputs[listed++]) : std::nullopt;
    };
    options.open = [this](const std::string& name, const VideoOptions& given) {
      if (name == "broken") fail_input("broken: it is no video");
      return std::make_unique<FakeVideo>(videos.at(name), given, frames_read);
    };
  }

  void add_file(const std::string& name, const std::string& bytes) {
    if (!std::filesystem::exists(scratch / name)) write(name, bytes);
    inputs.push_back({.path = scratch / name, .name = name});
  }

  /// Picture n is red n, up to 20.
  void add_pictures(int count, const std::string& ending = ".png") {
    for (int index = 0; index < count; ++index) {
      const std::string name = text("{}{}", index % 20, ending);
      add_file(name, encode_image(name, plain_picture(index % 20)));
    }
  }

  void add_video(const std::string& name, std::int64_t frames, bool live = false) {
    videos[name] = {live, 10, frames};
    inputs.push_back({live ? Input::Kind::camera : Input::Kind::video, name, name});
  }

  std::vector<Team> teams(TeamOptions chosen = {}, std::optional<std::int64_t> batch = {}) {
    BuildOptions build{.batch = batch, .recipe = Recipe::parse(recipe)};
    ModelSource source = read_source(write("colour.onnx", colour_model(shape)), load);
    apply_options(source, build);
    const Engine engine(std::make_shared<const EngineState>("colour.onnx", EngineState::Origin::model,
                                                            source.contents, cards[0], load));
    Survey survey{.has_expanded = has_folder};
    for (const Input& input : inputs) {
      using enum Input::Kind;
      ++(input.kind == picture ? survey.pictures : input.kind == video ? survey.videos : survey.cameras);
      if (input.kind == video) survey.frames += videos[input.name].frames;
    }
    chosen.devices.assign(cards.begin(), cards.end());
    chosen.load = load;
    chosen.has_given_batch = batch.has_value();
    return make_teams(engine, survey, chosen);
  }

  static Items drain(Pipeline& pipeline, std::size_t enough = SIZE_MAX) {
    Items all;
    while (!pipeline.is_over() && all.size() < enough)
      std::ranges::move(pipeline.next(1s), std::back_inserter(all));
    return all;
  }

  Items run(std::vector<Team> made) {
    listed = 0;
    Pipeline pipeline(std::move(made), options);
    return drain(pipeline);
  }

  static bool came_from_device(const Item& item) { return item.detections.at(0).score > 0.7F; }

  std::string recipe =
      R"({"version": 1, "head": {"type": "yolov10"}, "select": {"nms": "none", "score": 0.25}})";
  Shape shape{1, 3, 64, 64};
  bool has_folder = true;
  LoadOptions load;
  PipelineOptions options;
  std::vector<std::shared_ptr<FakeCard>> cards{std::make_shared<FakeCard>()};
  std::vector<Input> inputs;
  std::atomic<std::size_t> listed = 0;
  std::map<std::string, VideoInfo> videos;
  std::atomic<int> frames_read = 0;
};

TEST_F(Pipelines, ALargeJobIsPlannedOnceForEachCardAndKeepsItsOrder) {
  cards.push_back(std::make_shared<FakeCard>(1));
  add_pictures(3001);
  const Items items = run(teams());
  ASSERT_EQ(items.size(), 3001);
  for (int index = 0; index < 3001; ++index) ASSERT_EQ(items[index]->detections.at(0).class_id, index % 20);
  for (const auto& card : cards) {
    EXPECT_EQ(card->compiled_batches, std::vector<std::int64_t>{32});
    EXPECT_FALSE(card->runs.empty());
  }
  EXPECT_TRUE(heard("running 32 pictures at a time")) << notices;
}

TEST_F(Pipelines, TheBatchIsChosenOnlyWhereItPays) {
  const auto batch_of = [](const std::vector<Team>& made) {
    return made[0].detectors[0].engine().state().batch();
  };
  add_pictures(999);
  EXPECT_EQ(batch_of(teams()), 1);
  add_video("clip", 1);
  EXPECT_EQ(batch_of(teams()), 32);
  EXPECT_EQ(batch_of(teams({}, 1)), 1);
  EXPECT_EQ(batch_of(teams({.is_engine_file = true})), 1);
  EXPECT_TRUE(heard("built with --batch 32")) << notices;
  cards[0]->most_batch = 8;
  EXPECT_EQ(batch_of(teams()), 1);
  EXPECT_TRUE(heard("one at a time after all")) << notices;
  shape = {1, 3, 1200, 1600};
  EXPECT_EQ(batch_of(teams()), 8);

  inputs.clear();
  for (const char* name : {"a", "b", "c"}) add_video(name, 1, true);
  EXPECT_EQ(batch_of(teams()), 3);
}

TEST_F(Pipelines, ALonePictureIsNotPadded) {
  has_folder = false;
  add_pictures(1);
  EXPECT_EQ(run(teams({}, 8)).at(0)->fault, "");
  EXPECT_EQ(cards[0]->compiled_batches, std::vector<std::int64_t>{1});
}

TEST_F(Pipelines, PicturesOfMixedSizesCostOnePlanForEachSize) {
  recipe =
      R"({"version": 1, "head": {"type": "yolov10"}, "select": {"nms": "none", "score": 0.25}, "input": {"resize": "none"}})";
  shape = {1, 3, -1, -1};
  for (int index = 0; index < 99; ++index) {
    const int red = index % 3;
    add_file(text("{}.png", red), encode_png(plain_picture(red, 0, 64 + 64 * red, 64)));
  }
  const Items items = run(teams({}, 4));
  for (int index = 0; index < 99; ++index) ASSERT_EQ(items.at(index)->detections.at(0).class_id, index % 3);
  EXPECT_EQ(cards[0]->compiled_batches, std::vector<std::int64_t>(3, 4));
}

TEST_F(Pipelines, ABadPictureSpoilsNothingElse) {
  options.latency = 1h;
  options.prepare = [](Item& item) {
    if (item.input->name == "3.png") fail_input("3.png: its drawing failed");
  };
  add_pictures(2);
  add_file("blue.png", encode_png(plain_picture(0, 200)));
  add_file("cut.png", encode_png(plain_picture(0)).substr(0, 50));
  add_pictures(4);
  const Items items = run(teams({}, 8));
  ASSERT_EQ(items.size(), 8);
  for (const int index : {2, 3, 7})
    EXPECT_TRUE(items[index]->fault.find(inputs[index].name + ": ") != std::string::npos);
  for (const int index : {0, 1, 4, 5, 6}) EXPECT_EQ(items[index]->detections.at(0).class_id, index % 4);
  EXPECT_EQ(cards[0]->runs.at(0), 7);
  EXPECT_EQ(cards[0]->compiled_batches, std::vector<std::int64_t>{8});
}

TEST_F(Pipelines, AFaultOfTheDeviceEndsTheRun) {
  add_pictures(3000);
  add_video("camera", 5, true);
  cards[0]->is_lost = true;
  EXPECT_ERROR(run(teams()), "fallen off the bus");
}

TEST_F(Pipelines, TheDeviceDecodesWholeUprightJpegFilesOfLargeJobs) {
  cards.push_back(std::make_shared<FakeCard>(1));
  const std::string wide = encode_jpeg(plain_picture(9, 0, 32, 16));
  const std::string exif(
      "\xFF\xE1\0\x22"
      "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0",
      36);
  add_file("turned.jpg", wide.substr(0, 2) + exif + wide.substr(2));
  add_file("declined.jpg", encode_jpeg(plain_picture(9, 0, FakeCard::kDeclinedWidth)));
  add_pictures(1);
  add_file("cut.jpg", wide.substr(0, wide.size() - 9));
  add_pictures(996, ".jpg");
  const Items items = run(teams());
  ASSERT_EQ(items.size(), 1000);
  EXPECT_EQ(items[0]->view.height, 32);
  EXPECT_TRUE(items[3]->fault.ends_with("the file is cut short")) << items[3]->fault;
  for (int index = 0; index < 3; ++index) EXPECT_FALSE(came_from_device(*items[index])) << index;
  for (int index = 4; index < 1000; ++index) {
    ASSERT_TRUE(came_from_device(*items[index])) << index;
    ASSERT_NEAR(items[index]->detections[0].class_id, (index - 4) % 20, 1);
  }
}

TEST_F(Pipelines, WhereJpegFilesAreDecodedFollowsARuleOrTheUser) {
  const auto uses_device = [&](const TeamOptions& chosen) { return !teams(chosen)[0].jpeg_decoders.empty(); };
  add_pictures(999);
  EXPECT_FALSE(uses_device({}));
  EXPECT_TRUE(uses_device({.jpeg = JpegDecoding::device}));
  add_pictures(1);
  EXPECT_TRUE(uses_device({}));
  EXPECT_FALSE(uses_device({.jpeg = JpegDecoding::host}));
  EXPECT_FALSE(uses_device({.draws = true}));
  EXPECT_ERROR(uses_device({.draws = true, .jpeg = JpegDecoding::device}), "to draw on");
  cards.push_back(std::make_shared<FakeCard>(1));
  cards[1]->has_decoder = false;
  EXPECT_FALSE(uses_device({}));
  EXPECT_TRUE(heard("no JPEG engines")) << notices;
  EXPECT_ERROR(uses_device({.jpeg = JpegDecoding::device}), "no JPEG engines");
}

TEST_F(Pipelines, EachVideoKeepsItsOrderAmongTheOthers) {
  // Less than one picture: each must wait for the last to be let go.
  options.bytes = 1;
  options.prepare = [](Item& item) {
    item.drawn = item.kind == Item::Kind::frame ? Image(item.view) : Image();
  };
  for (const char* name : {"a", "b", "broken", "c", "d"}) {
    add_pictures(30);
    add_video(name, 150);
  }
  std::map<std::string, int> next;
  int ends = 0;
  for (const std::unique_ptr<Item>& item : run(teams({}, 4))) {
    const std::string& name = item->input->name;
    if (item->kind == Item::Kind::video_start) next[name] = 0;
    if (item->kind == Item::Kind::frame) {
      ASSERT_EQ(item->detections.at(0).class_id, next.at(name)++);
    }
    if (item->kind != Item::Kind::video_end) continue;
    ++ends;
    EXPECT_EQ(next.at(name), item->fault.empty() ? 150 : 0);
    EXPECT_EQ(item->fault.empty(), name != "broken");
  }
  EXPECT_EQ(ends, 5);
}

TEST_F(Pipelines, CamerasFillABatchTogether) {
  options.latency = 1h;
  for (const char* name : {"a", "b", "c"}) add_video(name, 1, true);
  Pipeline pipeline(teams(), options);
  drain(pipeline, 6);
  pipeline.stop();
  EXPECT_EQ(cards[0]->runs, std::vector<std::size_t>{3});
  EXPECT_TRUE(pipeline.has_finished_files());
  ASSERT_EQ(pipeline.cameras().size(), 3);
  EXPECT_EQ(pipeline.cameras()[0].frames, 1);
  EXPECT_EQ(pipeline.cameras()[0].dropped, 7);
}

TEST_F(Pipelines, ABatchThatWillNotFillRunsAfterTheLatency) {
  add_video("camera", 1, true);
  Pipeline pipeline(teams({}, 8), options);
  EXPECT_EQ(drain(pipeline, 2).at(1)->kind, Item::Kind::frame);
}

TEST_F(Pipelines, NothingRunsFarAheadOfASlowReaderOfResults) {
  add_video("camera", 100'000, true);
  add_pictures(5000);
  Pipeline pipeline(teams(), options);
  for (std::size_t before = SIZE_MAX; listed < 1000 || before != listed; std::this_thread::sleep_for(100ms))
    before = listed;
  EXPECT_LT(listed, 2500);
  EXPECT_LE(frames_read, 2);
  pipeline.stop();
  EXPECT_FALSE(pipeline.has_finished_files());
}

TEST_F(Pipelines, PixelsKeepToTheirLimitInBytes) {
  constexpr std::size_t kFrameBytes = 3 * 16 * 16;
  options.bytes = 5 * kFrameBytes;
  options.prepare = [&, done = std::make_shared<std::atomic<int>>()](Item&) {
    EXPECT_LE(frames_read - (*done)++, 5);
    std::this_thread::sleep_for(1ms);
  };
  add_video("clip", 100);
  EXPECT_EQ(run(teams({}, 32)).size(), 102);
}

TEST(Devices, OnlyAJobForJpegEnginesAsksForMoreQueues) {
  const auto queues_for = [](std::int64_t pictures, const TeamOptions& options, const char* given = nullptr) {
    const char* name = "CUDA_DEVICE_MAX_CONNECTIONS";
    const ScopedVariable queues(name, given != nullptr ? given : "");
    const ScopedVariable copy_queues("CUDA_DEVICE_MAX_COPY_CONNECTIONS", "");
    if (given == nullptr) ::unsetenv(name);
    ask_for_gpu_queues({.pictures = pictures}, options);
    const char* value = std::getenv(name);
    return std::string(value != nullptr ? value : "");
  };
  EXPECT_EQ(queues_for(kLargeJob, {}), "32");
  EXPECT_EQ(queues_for(kLargeJob, {}, "4"), "4");
  EXPECT_EQ(queues_for(kLargeJob - 1, {}), "");
  EXPECT_EQ(queues_for(kLargeJob, {.draws = true}), "");
  EXPECT_EQ(queues_for(kLargeJob, {.jpeg = JpegDecoding::host}), "");
}

TEST(Devices, AListNamesCards) {
  using Names = std::vector<std::string>;
  EXPECT_EQ(split_devices("auto"), Names{"auto"});
  EXPECT_EQ(split_devices("cuda:0,1,cuda:3"), (Names{"cuda:0", "cuda:1", "cuda:3"}));
  for (const char* list : {"cuda:0,", "cuda:0,cpu", "cpu,1", "auto,auto"})
    EXPECT_ERROR(split_devices(list), "unknown devices");
}

}  // namespace
}  // namespace boxkiln::testing
