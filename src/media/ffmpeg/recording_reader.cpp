#include <cmath>

#include "base/fail.h"
#include "media/ffmpeg/converter.h"
#include "media/ffmpeg/readers.h"

namespace boxkiln::ffmpeg {
namespace {

constexpr double kSameTime = 1e-5;
// Frames are stored out of order, and some just after a key frame need those before it.
constexpr double kSeekMargin = 1;

/// Decodes a recording from its start, and numbers and times its frames.
class Playback {
 public:
  Playback(const Origin& origin, std::unique_ptr<Input> input)
      : origin_(origin),
        input_(std::move(input)),
        decoder_(input_->stream(), origin.options().threads, false) {}

  std::int64_t count() const { return count_; }
  /// Of the last frame given.
  double seconds() const { return seconds_; }

  std::optional<Decoded> next() {
    std::optional<Decoded> frame = held_ ? std::exchange(held_, std::nullopt) : decode();
    // A read that is interrupted looks like damage.
    if (origin_.stopped()) return std::nullopt;
    const bool is_damaged = input_->take_damage();
    if ((decoder_.take_damage() || is_damaged) && !first_damage_) first_damage_ = seconds_;
    if (!frame) return frame;
    if (const int skipped = decoder_.take_skipped(); skipped > 0) {
      origin_.notice(text("it starts {} frames before a key frame, and those cannot be decoded", skipped));
    }
    advance_clock(frame->stamp);
    ++count_;
    return frame;
  }

  /// Goes on after the frame of this time, as frame `index`. If that cannot be done surely, this is spoilt.
  bool jump(std::int64_t index, double seconds_before) {
    const std::optional<Decoded> first = decode();
    if (!first || !first->stamp) return false;
    const double wanted = *first->stamp + seconds_before;
    if (!input_->seek(std::max(wanted - kSeekMargin, *first->stamp))) return false;
    decoder_.restart();
    drained_ = false;
    std::optional<Decoded> frame = decode();
    while (frame && frame->stamp && *frame->stamp < wanted - kSameTime) frame = decode();
    if (!frame || !frame->stamp || *frame->stamp > wanted + kSameTime) return false;
    held_ = decode();
    if (held_ && (!held_->stamp || *held_->stamp <= wanted + kSameTime)) return false;
    decoder_.take_skipped();
    count_ = index;
    seconds_ = seconds_before;
    start_ = first->stamp;
    // Damage may be real, or may come of starting in the middle.
    return !decoder_.take_damage() && !input_->take_damage();
  }

  std::optional<std::string> damage() const {
    if (!first_damage_) return std::nullopt;
    return text("the file is damaged near {:.1f} s, so frames may be missing or spoilt", *first_damage_);
  }

  /// For when there are no more frames.
  void check_whole() const {
    if (const std::optional<std::string> failure = input_->failure()) {
      fail_input("{}, after {} frame{} ({:.1f} s)", *failure, count_, count_ == 1 ? "" : "s", seconds_);
    }
    if (count_ == 0) fail_input("there is no frame in it that can be decoded");
    if (const std::optional<std::string> words = damage()) fail_input("{}", *words);
    if (const std::int64_t lost = decoder_.lost_frames(); lost > 0) {
      fail_input("the file is damaged, and {} of its frames cannot be decoded", lost);
    }
  }

 private:
  std::optional<Decoded> decode() {
    while (!origin_.stopped()) {
      if (std::optional<Decoded> frame = decoder_.receive()) return frame;
      if (drained_) break;
      const Owned<AVPacket> packet = input_->read();
      decoder_.send(packet.get());
      drained_ = !packet;
    }
    return std::nullopt;
  }

  /// A frame with no stamp follows at the usual pace, and so does one where joined recordings start anew.
  void advance_clock(std::optional<double> stamp) {
    const double rate = input_->info().frame_rate;
    const double expected = count_ == 0 ? 0 : seconds_ + 1 / (rate > 0 ? rate : kUsualFrameRate);
    if (!stamp) {
      seconds_ = expected;
      return;
    }
    if (!start_ || (!input_->has_one_timeline() && *stamp - *start_ < seconds_ - kSameTime)) {
      start_ = *stamp - expected;
    }
    seconds_ = std::max(seconds_, *stamp - *start_);
  }

  const Origin& origin_;
  std::unique_ptr<Input> input_;
  Decoder decoder_;
  std::optional<Decoded> held_;
  bool drained_ = false;
  std::int64_t count_ = 0;
  double seconds_ = 0;
  std::optional<double> start_;  ///< The stamp that stands for 0 s.
  std::optional<double> first_damage_;
};

class RecordingReader final : public VideoReader {
 public:
  RecordingReader(std::unique_ptr<Origin> origin, std::unique_ptr<Input> input)
      : origin_(std::move(origin)),
        info_(input->info()),
        playback_(std::make_unique<Playback>(*origin_, std::move(input))) {
    const VideoOptions& options = origin_->options();
    if (options.first_frame > 0 && options.seconds_before &&
        !playback_->jump(options.first_frame, *options.seconds_before)) {
      playback_ = std::make_unique<Playback>(*origin_, origin_->open());
    }
  }

  ~RecordingReader() override {
    // A later run that resumes will not come this way again.
    if (!playback_) return;
    if (const std::optional<std::string> damage = playback_->damage()) origin_->notice(*damage);
  }

  VideoInfo info() const override { return info_; }

  std::optional<VideoFrame> next() override {
    return with_subject(origin_->name(), [&]() -> std::optional<VideoFrame> {
      if (!playback_) return std::nullopt;
      while (const std::optional<Decoded> frame = playback_->next()) {
        if (playback_->count() <= origin_->options().first_frame) continue;
        return VideoFrame{converter_.upright_picture(*frame), playback_->count() - 1, playback_->seconds()};
      }
      if (!origin_->stopped()) std::exchange(playback_, nullptr)->check_whole();
      return std::nullopt;
    });
  }

 private:
  std::unique_ptr<Origin> origin_;
  VideoInfo info_;
  std::unique_ptr<Playback> playback_;
  Converter converter_;
};

}  // namespace

std::unique_ptr<VideoReader> read_recording(std::unique_ptr<Origin> origin, std::unique_ptr<Input> input) {
  return std::make_unique<RecordingReader>(std::move(origin), std::move(input));
}

}  // namespace boxkiln::ffmpeg
