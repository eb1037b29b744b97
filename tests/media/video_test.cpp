#include <malloc.h>

#include <cmath>

#include "base/files.h"
#include "base/text.h"
#include "media/clips.h"
#include "support/errors.h"

namespace boxkiln::testing {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPattern = "-f lavfi -i testsrc2=s=96x64:r=25:d=4";
constexpr const char* kH264 = "-c:v libx264 -g 20 -bf 3 -x264-params open-gop=1";
constexpr const char* kHevc = "-c:v libx265 -preset ultrafast -x265-params log-level=0:keyint=20";

/// Strong colours that change slowly, so that a wrong matrix or range shows and lossy coding does not.
Image gradient(int width, int height, int blue = 60) {
  Image image(width, height);
  std::uint8_t* pixel = image.pixels().data();
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      for (const int level : {255 * x / width, 255 * y / height, blue}) *pixel++ = level;
    }
  }
  return image;
}

class Video : public ::testing::Test {
 protected:
  void SetUp() override { REQUIRE_VIDEO("ffmpeg"); }

  std::string make(const std::string& arguments, const std::string& name) const {
    ffmpeg(scratch, arguments + " " + name);
    return scratch / name;
  }

  /// The frames must be the very pictures that `ffmpeg` saves.
  std::vector<VideoFrame> expect_saved_pictures(const std::string& name) const {
    const Scratch saved;
    ffmpeg(saved, text("-i {} -fps_mode passthrough -pix_fmt rgb24 -start_number 0 %d.png", scratch / name));
    std::vector<VideoFrame> frames = all_frames(scratch / name);
    EXPECT_EQ(frames.size(), std::distance(fs::directory_iterator(saved / ""), {})) << name;
    for (std::size_t index = 0; index < frames.size(); ++index) {
      EXPECT_EQ(frames[index].index, index) << name;
      EXPECT_EQ(difference(frames[index].image, read_image(saved / text("{}.png", index))), 0)
          << name << index;
    }
    return frames;
  }

  /// Returns how many frames came before the error.
  static int expect_fault(const std::string& path, const std::string& words) {
    int count = 0;
    const auto play = [&] {
      for (const auto reader = open_video(path); reader->next();) ++count;
    };
    EXPECT_ERROR(play(), path + ": " + words);
    return count;
  }

  Scratch scratch;
};

TEST(VideoNames, KindsGoByName) {
  for (const char* name : {"a.mp4", "b/A.MOV", "x:y.mkv", "concat:a.ts|b.ts", "a/rtsp://b.ts"})
    EXPECT_EQ(kind_of_source(name), SourceKind::video_file) << name;
  for (const char* name : {"rtsp://host/a", "HTTP://host/a.mp4", "udp://127.0.0.1:5000"})
    EXPECT_EQ(kind_of_source(name), SourceKind::stream) << name;
  for (const char* name : {"/dev/video0", "/dev/v4l/by-id/usb-0.1-video-index0"})
    EXPECT_EQ(kind_of_source(name), SourceKind::camera) << name;
  for (const char* name : {"a.jpg", "folder", "a.m3u8", "/dev/null", ""})
    EXPECT_EQ(kind_of_source(name), SourceKind::other) << name;
}

TEST(VideoNames, SecretsAreLeftOut) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"rtsp://admin:secret@host:554/a?channel=1", "rtsp://host:554/a?channel=1"},
      {"rtsp://admin@host/a", "rtsp://host/a"},
      {"rtsp://admin:se@cr@et@host", "rtsp://host"},
      {"rtsp://admin:se/cr?et@host/a", "rtsp://host/a"},
      {"rtsp://admin:se@cr/et@host/a", "rtsp://host/a"},
      {"rtsp://admin:pass=wo/rd@host/a", "rtsp://host/a"},
      {"rtsp://admin:secret@[::1]:554/a", "rtsp://[::1]:554/a"},
      {"http://host:80/v.cgi?user=me&pwd=se@cret&size=2", "http://host:80/v.cgi?user=***&pwd=***&size=2"},
      {"http://me:secret@host/v.cgi?Token=a@b", "http://host/v.cgi?Token=***"},
      {"rtsp://host/user=me_password=secret_channel=1.sdp", "rtsp://host/user=***"},
      {"rtsp://host/channel=1_password=secret", "rtsp://host/channel=1_password=***"},
      {"srt://host:9000?passphrase=secret", "srt://host:9000?passphrase=***"},
      {"https://host/clip@2x.mp4", "https://host/clip@2x.mp4"},
      {"me:too@key=1.mp4", "me:too@key=1.mp4"},
  };
  for (const auto& [url, shown] : cases) EXPECT_EQ(public_name(url), shown);
}

TEST_F(Video, ColoursFollowTheTags) {
  const Image original = gradient(250, 200);
  write_image(scratch / "original.png", original);
  struct Case {
    const char* matrix;
    const char* range;
    const char* format;
  };
  for (const auto& [matrix, range, format] :
       {Case{"bt470bg", "tv", "yuv420p"}, Case{"bt470bg", "pc", "yuvj422p"}, Case{"bt709", "tv", "yuv420p"},
        Case{"bt709", "pc", "yuv420p"}, Case{"bt709", "pc", "yuv444p10le"},
        Case{"bt2020nc", "tv", "yuv420p10le"}}) {
    SCOPED_TRACE(text("{} {} {}", matrix, range, format));
    make(text("-i original.png -vf scale=out_color_matrix={}:out_range={},format={} -c:v libx264 -qp 0",
              matrix, range, format),
         "clip.mp4");
    EXPECT_LT(difference(expect_saved_pictures("clip.mp4").at(0).image, original), 2);
  }
}

TEST_F(Video, AnUntaggedVideoIsBt601AtAnySize) {
  const Image original = gradient(1280, 720);
  write_image(scratch / "original.png", original);
  make("-i original.png -pix_fmt yuv420p -c:v rawvideo", "clip.avi");
  EXPECT_LT(difference(expect_saved_pictures("clip.avi").at(0).image, original), 2);
}

TEST_F(Video, OddSizesGreyAndChromaSitingGiveTheSavedPictures) {
  for (const char* arguments :
       {"-vf scale=97:63 -pix_fmt yuv420p", "-vf scale=104:62 -pix_fmt yuv420p", "-pix_fmt gray",
        "-pix_fmt bgr0", "-pix_fmt yuva420p", "-vf format=yuv420p10le,setparams=chroma_location=left",
        "-vf format=yuv420p10le,setparams=chroma_location=topleft",
        "-vf format=yuv420p10le,setparams=chroma_location=center"}) {
    SCOPED_TRACE(arguments);
    make(text("{} -frames:v 1 {} -c:v ffv1", kPattern, arguments), "clip.mkv");
    expect_saved_pictures("clip.mkv");
  }
}

TEST_F(Video, EveryTurnAndFlipComesUpright) {
  make(text("-f lavfi -i testsrc2=s=192x144 -frames:v 1 {}", kH264), "flat.mp4");
  for (const int angle : {0, 90, 180, 270}) {
    for (const char* flip : {"", "-display_hflip"}) {
      SCOPED_TRACE(text("{} {}", angle, flip));
      make(text("-display_rotation {} {} -i flat.mp4 -c copy", angle, flip), "turned.mp4");
      EXPECT_EQ(expect_saved_pictures("turned.mp4").at(0).image.width(), angle % 180 == 0 ? 192 : 144);
    }
  }
}

TEST_F(Video, EveryFrameComesOnceAndInOrder) {
  const std::vector<std::pair<std::string, std::string>> clips{
      {"a.mp4", kH264},       {"a.ts", kH264},    {"a.h264", kH264},
      {"a.mkv", kHevc},       {"a.avi", "-bf 2"}, {"a.webm", "-c:v libvpx-vp9 -deadline realtime"},
      {"a.mov", "-c:v mjpeg"}};
  for (const auto& [name, codec] : clips) {
    make(text("{} -f lavfi -i sine=d=4 -t 1.2 {} {}", kPattern, codec, name == "a.h264" ? "-an" : ""), name);
    const std::vector<VideoFrame> frames = expect_saved_pictures(name);
    ASSERT_EQ(frames.size(), 30) << name;
    for (const VideoFrame& frame : frames) EXPECT_NEAR(frame.seconds, frame.index / 25.0, 1e-6) << name;
  }
  const VideoInfo info = open_video(scratch / "a.mp4")->info();
  EXPECT_FALSE(info.live);
  EXPECT_EQ(info.frames, 30);
  EXPECT_EQ(info.frame_rate, 25);
}

TEST_F(Video, AVariableFrameRateKeepsItsTimes) {
  const std::vector<VideoFrame> frames = all_frames(
      make(text("{} -vf 'setpts=N*N' -frames:v 12 -fps_mode passthrough {}", kPattern, kH264), "clip.mkv"));
  ASSERT_EQ(frames.size(), 12);
  for (const VideoFrame& frame : frames) EXPECT_NEAR(frame.seconds, frame.index * frame.index / 25.0, 1e-6);
}

TEST_F(Video, SizeAndColoursMayChangeInMidStream) {
  write_image(scratch / "original.png", gradient(256, 192));
  std::string joined;
  for (const char* scale :
       {"256:192:out_color_matrix=bt709", "256:192:out_color_matrix=bt470bg", "320:240"}) {
    const std::string arguments =
        text("-loop 1 -i original.png -frames:v 5 -vf scale={},format=yuv420p", scale);
    joined += read_file(make(arguments + " -crf 5", "part.h264"));
  }
  write_file(scratch / "clip.h264", joined);
  const std::vector<VideoFrame> frames = all_frames(scratch / "clip.h264");
  ASSERT_EQ(frames.size(), 15);
  for (const VideoFrame& frame : frames) {
    EXPECT_LT(difference(frame.image, frame.index < 10 ? gradient(256, 192) : gradient(320, 240)), 2)
        << frame.index;
  }
}

TEST_F(Video, ResumingGivesTheSameFramesAsPlayingOn) {
  make(text("{} {}", kPattern, kH264), "a.mp4");
  make(text("{} {}", kPattern, kHevc), "a.mkv");
  make("-ss 0.5 -i a.mp4 -c copy", "edited.mp4");
  make("-i a.mp4 -c copy", "a.ts");
  make(text("{} -bf 2", kPattern), "a.avi");
  make(text("{} -c:v mjpeg -bsf:v 'setts=ts=floor(N/2)*0.08/TB'", kPattern), "twins.mkv");
  for (const char* name : {"a.mp4", "a.mkv", "edited.mp4", "a.ts", "a.avi", "twins.mkv"}) {
    const std::vector<VideoFrame> whole = all_frames(scratch / name);
    for (const int first : {1, 19, 20, 44, 45, 46, 65, 66, static_cast<int>(whole.size())}) {
      SCOPED_TRACE(text("{} from {}", name, first));
      // A time that no frame has is only slower.
      const double seconds = whole.at(first - 1).seconds + (first == 20 ? 0.01 : 0);
      const std::vector<VideoFrame> rest =
          all_frames(scratch / name, {.first_frame = first, .seconds_before = seconds});
      ASSERT_EQ(rest.size(), whole.size() - first);
      for (std::size_t at = 0; at < rest.size(); ++at) {
        ASSERT_EQ(rest[at].index, first + at);
        ASSERT_NEAR(rest[at].seconds, whole[first + at].seconds, 1e-6);
        ASSERT_EQ(difference(rest[at].image, whole[first + at].image), 0);
      }
    }
  }
}

TEST_F(Video, ResumingDoesNotDecodeWhatIsDone) {
  for (const char* codec : {kH264, kHevc}) {
    const std::string path = make(text("{} {}", kPattern, codec), "clip.mp4");
    std::string bytes = read_file(path);
    write_file(path, bytes.replace(bytes.size() / 3, 2000, 2000, '\xFF'));
    expect_fault(path, "the file is damaged");
    EXPECT_EQ(all_frames(path, {.threads = 1, .first_frame = 95, .seconds_before = 94 / 25.0}).size(), 5);
  }
}

TEST_F(Video, CutAndDamagedFilesGiveWhatTheyCanAndThenSaySo) {
  const std::vector<std::pair<std::string, std::string>> clips{
      {"a.mp4", text("{} -movflags faststart", kH264)},
      {"b.mp4", text("{} -movflags frag_keyframe+empty_moov", kHevc)},
      {"a.mkv", kH264},
      {"a.ts", kH264},
      {"a.flv", kH264},
      {"a.avi", "-c:v mjpeg"}};
  for (const auto& [name, codec] : clips) {
    SCOPED_TRACE(name);
    const std::string path = make(text("{} {}", kPattern, codec), name);
    std::string bytes = read_file(path);
    write_file(path, bytes.substr(0, bytes.size() * 6 / 10 | 1));
    const int count = expect_fault(path, "the file is ");
    EXPECT_GT(count, 30);
    EXPECT_LT(count, 80);
    write_file(path, bytes.replace(bytes.size() / 2, 3300, 3300, '\x55'));
    EXPECT_GT(expect_fault(path, "the file is "), 40);
  }
}

TEST_F(Video, ACutBetweenTwoFramesIsNoticed) {
  for (const auto& [name, options] :
       {std::pair{"a.mp4", "-movflags faststart"}, {"a.avi", ""}, {"a.mkv", ""}}) {
    const std::string path = make(text("{} -c:v mjpeg {}", kPattern, options), name);
    const std::string bytes = read_file(path);
    write_file(path, bytes.substr(0, bytes.rfind("\xFF\xD9", bytes.rfind("\xFF\xD9") - 1) + 2));
    EXPECT_EQ(expect_fault(path, "the file is "), 99);
  }
}

TEST_F(Video, AFaultyHeaderAtEveryKeyFrameIsNoDamage) {
  std::string bytes = read_file(make(text("{} {}", kPattern, kHevc), "a.hevc"));
  const std::string_view key_frame("\0\0\1\x40\1", 5);
  const std::string_view faulty("\0\0\1\x44\1\0\x08\1\x80", 9);
  int count = 0;
  for (std::size_t at = bytes.size(); at > 0 && (at = bytes.rfind(key_frame, at - 1)) != bytes.npos;
       ++count) {
    bytes.insert(at, faulty);
  }
  ASSERT_EQ(count, 5);
  write_file(scratch / "a.hevc", bytes);
  EXPECT_EQ(all_frames(scratch / "a.hevc").size(), 100);
}

TEST_F(Video, AFrameThatHevcLosesIsReported) {
  EXPECT_LT(
      expect_fault(make(text("{} {}:bframes=0 -bsf:v 'noise=drop=eq(n\\,50)'", kPattern, kHevc), "a.mp4"),
                   "the file is damaged"),
      100);
}

TEST_F(Video, ADamagedFirstKeyFrameIsNoHabit) {
  std::string bytes = read_file(make(text("{} {}:repeat-headers=1:open-gop=0", kPattern, kHevc), "a.hevc"));
  const std::size_t parameters = bytes.find(std::string_view("\0\0\1\x44\1", 5));
  write_file(scratch / "a.hevc", bytes.replace(parameters + 5, 3, std::string_view("\0\x08\1", 3)));
  EXPECT_EQ(expect_fault(scratch / "a.hevc", "the file is damaged"), 80);
}

TEST_F(Video, ACutTransportStreamIsNoticedAtAnotherKindsPacketSize) {
  const std::string path = make(text("{} {}", kPattern, kH264), "a.ts");
  write_file(path, read_file(path).substr(0, std::size_t{192} * 100));
  expect_fault(path, "the file is cut short");
}

TEST_F(Video, ARecordingThatStartsLateSaysWhatItSkipped) {
  const std::string path =
      make(text("{} -c:v libx264 -g 20 -bf 0 -bsf:v 'noise=drop=lt(n\\,5)'", kPattern), "a.ts");
  std::string notice;
  EXPECT_EQ(all_frames(path, {.notice = [&](const std::string& words) { notice = words; }}).size(), 80);
  EXPECT_EQ(notice, path + ": it starts 15 frames before a key frame, and those cannot be decoded");
}

TEST_F(Video, WhatIsNoVideoIsRefusedByName) {
  write_file(scratch / "empty.mp4", "");
  write_file(scratch / "words.mp4", "These are only words.\n");
  fs::create_directory(scratch / "folder.mp4");
  expect_fault(scratch / "missing.mp4", "cannot open it: No such file");
  expect_fault(scratch / "empty.mp4", "the file is empty");
  expect_fault(scratch / "words.mp4", "cannot open it: it is cut short, damaged or not a video");
  expect_fault(scratch / "folder.mp4", "is not an ordinary file");
  expect_fault(make("-f lavfi -i sine=d=1", "sound.mp4"), "there is no video in it");
  expect_fault("file://" + scratch / "sound.mp4", "a URL must be one of rtsp, ");
  expect_fault("/dev/video-missing", "cannot open it: No such file");
}

TEST_F(Video, ANameIsOnlyAName) {
  const std::string bytes = read_file(make(text("{} -frames:v 3 {}", kPattern, kH264), "a.ts"));
  const fs::path before = fs::current_path();
  fs::current_path(scratch / "");
  for (const char* name : {"concat:a.ts|a.ts", "pipe:0.ts", "12:30:00.ts", "%03d.ts", "file:b.ts", "-"}) {
    write_file(name, bytes);
    EXPECT_NO_THROW(EXPECT_EQ(all_frames(name).size(), 3)) << name;
  }
  fs::current_path(before);
}

TEST_F(Video, APlaylistOpensNothing) {
  make(text("{} -frames:v 3 {}", kPattern, kH264), "a.ts");
  const Listener listener;
  const std::string hls = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n";
  for (const std::string& list :
       {"ffconcat version 1.0\nfile a.ts\n" + std::string(), hls + "a.ts\n#EXT-X-ENDLIST\n",
        text("{}http://127.0.0.1:{}/a.ts\n#EXT-X-ENDLIST\n", hls, listener.port())}) {
    for (const char* name : {"list.mp4", "list.m3u8"}) {
      write_file(scratch / name, list);
      expect_fault(scratch / name,
                   "cannot open it: it is cut short, damaged or not a video (playlists are not");
    }
  }
  EXPECT_FALSE(listener.was_called());
}

TEST_F(Video, AStopEndsAFileWithNoError) {
  const std::string path = make(text("{} {}", kPattern, kH264), "clip.mp4");
  const std::stop_source stop;
  const std::unique_ptr<VideoReader> reader = open_video(path, {.stop = stop.get_token()});
  EXPECT_TRUE(reader->next());
  stop.request_stop();
  EXPECT_FALSE(reader->next());
  EXPECT_TRUE(all_frames(path, {.stop = stop.get_token()}).empty());
}

TEST_F(Video, MemoryIsFlatOverALongVideo) {
  make(text("{} {}", kPattern, kH264), "short.mp4");
  const std::unique_ptr<VideoReader> reader =
      open_video(make("-stream_loop 99 -i short.mp4 -c copy", "long.mp4"));
  const auto heap_after = [&](int frames) {
    for (int count = 0; count < frames; ++count) EXPECT_TRUE(reader->next());
    return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd);
  };
  const double early = heap_after(1000);
  // The least leak, of 32 bytes a frame, would be more.
  EXPECT_LT(heap_after(8000) - early, 250'000);
}

TEST_F(Video, WrittenVideoKeepsColoursAndTimes) {
  const std::vector<double> times{7, 7.04, 7.08, 7.5, 7.52, 19};
  for (const char* name : {"new/a.mp4", "new/12:30%d.MKV", "new/a.mov"}) {
    const std::unique_ptr<VideoWriter> writer = create_video(scratch / name, 25);
    for (std::size_t index = 0; index < times.size(); ++index)
      writer->write(gradient(256, 192, 40 * index), times[index]);
    EXPECT_FALSE(fs::exists(scratch / name));
    writer->finish();
    const std::vector<VideoFrame> frames = expect_saved_pictures(name);
    ASSERT_EQ(frames.size(), times.size()) << name;
    for (const VideoFrame& frame : frames) {
      EXPECT_NEAR(frame.seconds, times[frame.index] - times[0], 1e-3) << name;
      EXPECT_LT(difference(frame.image, gradient(256, 192, 40 * frame.index)), 3) << name;
    }
  }
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch / "new"), {}), 3);
}

TEST_F(Video, AWriterTakesAnySizeAndAnyTime) {
  const std::unique_ptr<VideoWriter> writer = create_video(scratch / "a.mp4", 0);
  writer->write(gradient(127, 63), 0);
  writer->write(gradient(300, 300, 200), 0);
  writer->write(gradient(1, 500), 86'400);
  writer->write(gradient(127, 63), 86'401);
  writer->finish();
  const std::vector<VideoFrame> frames = all_frames(scratch / "a.mp4");
  ASSERT_EQ(frames.size(), 4);
  EXPECT_EQ(frames[1].image.width(), 128);
  EXPECT_EQ(frames[1].image.height(), 64);
  const auto blue_at = [&](int x) { return frames[1].image.pixels()[3 * (32 * 128 + x) + 2]; };
  for (const int x : {0, 28, 100, 127}) EXPECT_NEAR(blue_at(x), 0, 12) << x;
  for (const int x : {36, 64, 92}) EXPECT_NEAR(blue_at(x), 200, 12) << x;
  EXPECT_NEAR(frames[2].seconds, 3600, 0.01);
  EXPECT_NEAR(frames[3].seconds, 3601, 0.01);
}

TEST_F(Video, AnUnfinishedVideoLeavesWhatWasThere) {
  write_file(scratch / "a.mp4", "old");
  create_video(scratch / "a.mp4", 25)->write(gradient(64, 64), 0);
  create_video(scratch / "b.mp4", 25)->finish();
  EXPECT_EQ(read_file(scratch / "a.mp4"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch / ""), {}), 1);
  EXPECT_ERROR(create_video(scratch / "a.gif", 25), "must end in .mp4, .mov or .mkv");
  EXPECT_ERROR(create_video(scratch / "a.mp4/b.mp4", 25), "a.mp4/b.mp4: cannot write it");
}

}  // namespace
}  // namespace boxkiln::testing
