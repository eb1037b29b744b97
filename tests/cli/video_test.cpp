#include <csignal>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/files.h"
#include "base/text.h"
#include "cli/program.h"
#include "media/clips.h"
#include "support/devices.h"

namespace boxkiln::testing {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

/// The whole lines so far.
std::vector<Json> lines_of(const std::string& output) {
  std::vector<Json> lines;
  std::istringstream stream(output.substr(0, output.rfind('\n') + 1));
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with("{")) lines.push_back(Json::parse(line));
  }
  return lines;
}

/// An X server of the test's own, with no network port.
class Screen {
 public:
  Screen() {
    if (!eventually([&] { return read_file(folder_ / "number").ends_with("\n"); })) {
      throw std::runtime_error(read_file(folder_ / "log"));
    }
    name_ = text(":{}", std::stoi(read_file(folder_ / "number")));
  }
  ~Screen() {
    // Killed outright, it would leave its socket behind.
    server_.signal(SIGTERM);
    server_.wait();
  }

  const std::string& name() const { return name_; }

  Image picture() const {
    ffmpeg(folder_, "-f xwd_pipe -i Xvfb_screen0 -frames:v 1 -pix_fmt rgb24 screen.png");
    return read_image(folder_ / "screen.png");
  }

  void press(const char* key) const {
    const std::string command = text("DISPLAY={} exec xdotool mousemove 400 300 key {}", name_, key);
    EXPECT_EQ(Process(command, folder_ / "keys").wait(), 0) << read_file(folder_ / "keys");
  }

 private:
  Process start() const {
    write_file(folder_ / "number", "");
    return {
        text("exec Xvfb -displayfd 3 -nolisten tcp -noreset -nocursor -screen 0 800x600x24 -fbdir {} 3>{}",
             folder_ / "", folder_ / "number"),
        folder_ / "log"};
  }

  Scratch folder_;
  Process server_ = start();
  std::string name_;
};

class DetectVideo : public ProgramFixture {
 protected:
  void SetUp() override {
    REQUIRE_CORPUS();
    REQUIRE_DEVICE("cpu");
    REQUIRE_VIDEO("ffmpeg");
  }

  Outcome detect(Words arguments, const std::string& wrapper = "exec \"$@\"") const {
    arguments.insert(arguments.begin(), {"detect", model, "--device", "cpu", "--threads", "1", "--json"});
    return boxkiln(arguments, wrapper);
  }

  Process start(const std::string& arguments, const std::string& variables = "") const {
    return {text("cd {} && {} exec {} detect {} --device cpu --threads 1 --json {}", scratch / "", variables,
                 (programs / "boxkiln").string(), model, arguments),
            scratch / "output"};
  }

  std::string output() const { return read_file(scratch / "output"); }

  ::testing::AssertionResult prints(const std::string& words) const {
    const bool found = eventually([&] { return output().find(words) != std::string::npos; });
    return ::testing::AssertionResult(found) << "no \"" << words << "\" in:\n" << output().substr(0, 10'000);
  }

  /// For a run that lost its source and found it again.
  void expect_one_run_across_the_gap(const std::string& source) const {
    const std::vector<Json> lines = lines_of(output());
    ASSERT_GE(lines.size(), 2);
    for (std::size_t at = 1; at < lines.size(); ++at) {
      EXPECT_EQ(lines[at]["source"], source);
      EXPECT_GT(lines[at]["frame"], lines[at - 1]["frame"]);
      EXPECT_GE(lines[at]["time"], lines[at - 1]["time"]);
    }
    EXPECT_TRUE(prints(source + ": it is back"));
    EXPECT_TRUE(prints(" dropped"));
  }

  std::string with_fake_camera() const {
    return text("LD_PRELOAD={} CAMERA_FRAME={}", (programs / "../lib/libfake_camera.so").string(),
                scratch / "frame");
  }

  static std::string still(const char* photo, const char* size) {
    return text("-loop 1 -framerate 10 -i {} -s {}", corpus_path("images/") + photo, size);
  }

  const fs::path programs = fs::read_symlink("/proc/self/exe").parent_path();
  const std::string model = corpus_path("models/yolox_nano.onnx");
};

TEST_F(DetectVideo, AVideoGivesTheBoxesOfItsFramesSavedAsPictures) {
  ffmpeg(scratch, text("-loop 1 -i {} -frames:v 4 -vf scale=400:-2,crop=360:480:n*10:n*10,transpose=clock,"
                       "scale=out_color_matrix=bt709:out_range=pc,format=yuv420p sideways.mp4",
                       corpus_path("images/bus.jpg")));
  ffmpeg(scratch, "-display_rotation 90 -i sideways.mp4 -c copy clip.mp4");
  ffmpeg(scratch, "-i clip.mp4 %d.png");
  const std::vector<Json> frames = lines_of(detect({"clip.mp4", "-o", "boxes.mp4"}).out);
  const std::vector<Json> pictures = lines_of(detect({"1.png", "2.png", "3.png", "4.png"}).out);
  ASSERT_EQ(frames.size(), 4);
  ASSERT_EQ(pictures.size(), 4);
  for (std::size_t index = 0; index < frames.size(); ++index) {
    EXPECT_EQ(frames[index]["height"], 480);
    EXPECT_GE(frames[index]["detections"].size(), 3);
    EXPECT_EQ(frames[index]["detections"], pictures[index]["detections"]);
  }
  detect({"4.png", "-o", "boxes.png"});
  const Image drawn = all_frames(scratch / "boxes.mp4").at(3).image;
  EXPECT_LT(difference(drawn, read_image(scratch / "boxes.png")),
            difference(drawn, read_image(scratch / "4.png")));
}

TEST_F(DetectVideo, WithoutFfmpegVideoSaysHowToGetItAndPicturesWork) {
  const std::string without = text("BOXKILN_FFMPEG_DIR={} exec \"$@\"", scratch / "");
  EXPECT_TRUE(detect({write("clip.mp4", "unread")}, without).refused("video needs FFmpeg", 3));
  EXPECT_TRUE(detect({corpus_path("images/cat.png")}, without).printed("\"cat\""));
}

TEST_F(DetectVideo, RtspGoesOnAfterItsServerRestarts) {
  REQUIRE_VIDEO("mediamtx");
  RtspCamera camera;
  camera.start(still("bus.jpg", "240x320"));
  Process run = start(camera.url() + " -o drawn/ -o results.csv");
  ASSERT_TRUE(prints("\"person\""));
  camera.kill();
  ASSERT_TRUE(prints("; reconnecting"));
  camera.start(still("cat.png", "320x214"));
  ASSERT_TRUE(prints("\"cat\""));
  run.signal(SIGINT);
  ASSERT_EQ(run.wait(), 0) << output();
  expect_one_run_across_the_gap(camera.public_url());
  const fs::directory_iterator drawn(scratch / "drawn");
  ASSERT_NE(drawn, fs::directory_iterator());
  EXPECT_EQ(all_frames(drawn->path()).size(), lines_of(output()).size());
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(scratch / "")) {
    const fs::path& file = entry.path();
    const std::string all = file.string() + (fs::is_regular_file(file) ? read_file(file) : "");
    EXPECT_EQ(all.find(RtspCamera::kPassword), std::string::npos) << file;
  }
}

TEST_F(DetectVideo, ACameraMayBeUnpluggedAndPluggedInAgain) {
  for (const char* photo : {"bus.jpg", "cows.jpg"}) {
    ffmpeg(scratch,
           text("{} -frames:v 1 -pix_fmt yuyv422 -f rawvideo {}.raw", still(photo, "320x320"), photo));
  }
  fs::rename(scratch / "bus.jpg.raw", scratch / "frame");
  EXPECT_TRUE(detect({"/dev/video-metadata"}, with_fake_camera() + " exec \"$@\"")
                  .refused("/dev/video-metadata: is not a camera that gives pictures"));
  Process run = start("/dev/video-test", with_fake_camera());
  ASSERT_TRUE(prints("\"person\""));
  fs::remove(scratch / "frame");
  ASSERT_TRUE(prints("/dev/video-test: No such device; reconnecting"));
  fs::rename(scratch / "cows.jpg.raw", scratch / "frame");
  ASSERT_TRUE(prints("\"cow\""));
  run.signal(SIGINT);
  ASSERT_EQ(run.wait(), 0) << output();
  expect_one_run_across_the_gap("/dev/video-test");
}

TEST_F(DetectVideo, ShowNeedsADisplay) {
  ffmpeg(scratch, "-f lavfi -i testsrc2 -frames:v 1 clip.mp4");
  EXPECT_TRUE(detect({"clip.mp4", "--show"}, "unset DISPLAY WAYLAND_DISPLAY; exec \"$@\"")
                  .refused("there is no display for a window", 3));
}

TEST_F(DetectVideo, ShowPlaysTheBoxesUntilAKeyOrCtrlC) {
  REQUIRE_VIDEO("Xvfb", "xdotool");
  ffmpeg(scratch, still("bus.jpg", "320x320") + " -frames:v 1 -pix_fmt yuyv422 -f rawvideo frame");
  ffmpeg(scratch, "-f rawvideo -s 320x320 -pix_fmt yuyv422 -i frame frame.png");
  detect({"frame.png", "-o", "boxes.png"});
  const Image boxes = read_image(scratch / "boxes.png");
  for (const bool by_key : {true, false}) {
    const Screen screen;
    Process run = start("/dev/video-test --show", text("{} DISPLAY={}", with_fake_camera(), screen.name()));
    EXPECT_TRUE(eventually([&] {
      const Image all = screen.picture();
      return difference(Image({&all.pixels()[3 * (140 * 800 + 240)], 320, 320, std::size_t{3} * 800}),
                        boxes) == 0;
    })) << output();
    if (by_key) {
      screen.press("q");
    } else {
      run.signal(SIGINT);
    }
    EXPECT_EQ(run.wait(), 0) << output();
  }
}

}  // namespace
}  // namespace boxkiln::testing
