#include <algorithm>
#include <thread>

#include "base/text.h"
#include "media/backlog.h"
#include "media/clips.h"
#include "support/errors.h"

namespace boxkiln::testing {
namespace {

using namespace std::chrono_literals;

constexpr const char* kSmall = "-f lavfi -i testsrc2=s=96x64:r=25";
constexpr const char* kLarge = "-f lavfi -i testsrc2=s=160x120:r=25";

class Live : public ::testing::Test {
 protected:
  void SetUp() override { REQUIRE_VIDEO("ffmpeg", "mediamtx"); }

  VideoOptions options(std::chrono::milliseconds timeout = 60s) {
    const auto hear = [this](const std::string& words) {
      const std::scoped_lock lock(mutex);
      notices += words + "\n";
    };
    return {.stop = watchdog.get_stop_token(), .timeout = timeout, .notice = hear};
  }

  bool hears(const std::string& words) {
    return eventually([&] {
      const std::scoped_lock lock(mutex);
      return notices.find(words) != std::string::npos;
    });
  }

  static VideoFrame next_of(VideoReader& reader) {
    std::optional<VideoFrame> frame = reader.next();
    if (!frame) throw std::runtime_error("no frame came");
    return std::move(*frame);
  }

  RtspCamera camera;
  std::mutex mutex;
  std::string notices;
  // A live reader would otherwise wait for ever, if something broke.
  std::jthread watchdog{[this](const std::stop_token& stop) {
    if (!eventually([&] { return stop.stop_requested(); })) watchdog.request_stop();
  }};
};

TEST(Backlog, SkipsToAKeyFrameOnlyWhenBehind) {
  Backlog<int> backlog;
  const auto push = [&](int from, int to) {
    for (int number = from; number < to; ++number) {
      backlog.push({number, 1000, number % 5 == 0, std::chrono::steady_clock::time_point(number * 40ms)});
    }
  };
  push(0, 7);
  EXPECT_EQ(backlog.pop({})->packet, 0);
  push(7, 23);
  const auto entry = backlog.pop({});
  EXPECT_EQ(entry->packet, 20);
  EXPECT_EQ(entry->dropped_before, 19);
  EXPECT_EQ(backlog.pop({})->dropped_before, 0);
}

TEST(Backlog, IsBoundedWithNoKeyFrames) {
  Backlog<int> backlog;
  for (int number = 0; number < 4; ++number) backlog.push({number, Backlog<int>::kMostBytes / 2});
  EXPECT_EQ(backlog.pop({})->dropped_before, 3);
}

TEST_F(Live, ASlowCallerGetsTheNewestFrameAndTheRestAreCounted) {
  camera.start(kSmall);
  const std::unique_ptr<VideoReader> reader = open_video(camera.url(), options());
  EXPECT_TRUE(reader->info().live);
  EXPECT_NEAR(reader->info().frame_rate, 25, 0.1);
  VideoFrame last = next_of(*reader);
  for (int given = 1; given <= 3; ++given) {
    const std::int64_t stale = last.index + 1 - given + 5;
    ASSERT_TRUE(eventually([&] { return reader->dropped() >= stale; }));
    VideoFrame frame = next_of(*reader);
    EXPECT_GE(frame.index, stale + given);
    EXPECT_GE(reader->dropped(), frame.index - given);
    EXPECT_GT(frame.seconds, last.seconds);
    last = std::move(frame);
  }
}

TEST_F(Live, ARestartedServerIsFoundAgain) {
  camera.start(kSmall);
  const std::unique_ptr<VideoReader> reader = open_video(camera.url(), options());
  const VideoFrame before = next_of(*reader);
  EXPECT_EQ(before.image.width(), 96);
  camera.kill();
  ASSERT_TRUE(hears("; reconnecting"));
  std::this_thread::sleep_for(1s);
  camera.start(kLarge);
  VideoFrame after = next_of(*reader);
  while (after.image.width() != 160) after = next_of(*reader);
  EXPECT_GT(after.index, before.index);
  EXPECT_GT(after.seconds, before.seconds + 1);
  EXPECT_TRUE(hears(camera.public_url() + ": it is back"));
  EXPECT_EQ(std::ranges::count(notices, '\n'), 2) << notices;
  EXPECT_EQ(notices.find(RtspCamera::kPassword), std::string::npos) << notices;
}

TEST_F(Live, ASilentServerTimesOutAndIsFoundAgain) {
  camera.start(kSmall);
  const std::unique_ptr<VideoReader> reader = open_video(camera.url(), options(3s));
  next_of(*reader);
  camera.freeze();
  ASSERT_TRUE(hears(camera.public_url() + ": nothing came for 3 s; reconnecting"));
  camera.thaw();
  ASSERT_TRUE(hears("it is back"));
  next_of(*reader);
  EXPECT_GT(next_of(*reader).index, 0);
}

TEST_F(Live, AFirstConnectionThatFailsSaysWhy) {
  EXPECT_ERROR(open_video(camera.url(), options()),
               camera.public_url() + ": cannot open it: Connection refused");
  camera.start(kSmall);
  EXPECT_ERROR(open_video(camera.url("wrong"), options()),
               camera.public_url() + ": cannot open it: the user name or password is wrong");
  EXPECT_ERROR(
      open_video(text("rtsp://127.0.0.1:{}/word@{}", Listener().port(), camera.public_url().substr(7))),
      camera.public_url() + ": write /, ? and # in a password as %2F");
  const Listener silent;
  EXPECT_ERROR(open_video(text("rtsp://127.0.0.1:{}/a", silent.port()), options(200ms)),
               "nothing came for 0.2 s");
}

TEST_F(Live, AStopEndsEveryWait) {
  camera.start(kSmall);
  const std::unique_ptr<VideoReader> reader = open_video(camera.url(), options(1h));
  camera.freeze();
  const Listener silent;
  const std::jthread stopper([&] {
    eventually([&] { return silent.was_called(); });
    watchdog.request_stop();
  });
  const std::jthread opener(
      [&] { EXPECT_TRUE(all_frames(text("rtsp://127.0.0.1:{}/a", silent.port()), options(1h)).empty()); });
  while (reader->next()) {
  }
  EXPECT_TRUE(silent.was_called());
}

}  // namespace
}  // namespace boxkiln::testing
