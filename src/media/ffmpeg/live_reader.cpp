#include <atomic>
#include <thread>

#include "base/fail.h"
#include "media/backlog.h"
#include "media/ffmpeg/converter.h"
#include "media/ffmpeg/readers.h"

namespace boxkiln::ffmpeg {
namespace {

using Time = std::chrono::steady_clock::time_point;

constexpr std::chrono::milliseconds kFirstPause{250};
constexpr std::chrono::milliseconds kLongestPause{4000};
constexpr double kMostJitter = 5;
constexpr int kMostPacketsWithoutFrame = 500;

struct Arrival {
  Owned<AVPacket> packet;
  std::shared_ptr<Decoder> decoder;  ///< Each connection has its own.
  bool has_clock = true;
};

/// Follows a source's own stamps where they are believable, and otherwise the times at which frames came.
class LiveClock {
 public:
  double time_of(std::optional<double> stamp, Time arrival) {
    if (last_arrival_) {
      const double waited = std::chrono::duration<double>(arrival - *last_arrival_).count();
      const double claimed = stamp && last_stamp_ ? *stamp - *last_stamp_ : 0;
      seconds_ += claimed > 0 && claimed < waited + kMostJitter ? claimed : waited;
    }
    last_stamp_ = stamp;
    last_arrival_ = arrival;
    return seconds_;
  }

  void forget_stamps() { last_stamp_.reset(); }

 private:
  double seconds_ = 0;
  std::optional<double> last_stamp_;
  std::optional<Time> last_arrival_;
};

/// One thread receives, so that nothing queues up in the network. Another decodes, and keeps the newest
/// frame. Only a frame that is asked for is converted to RGB.
class LiveReader final : public VideoReader {
 public:
  LiveReader(std::unique_ptr<Origin> origin, std::unique_ptr<Input> input)
      : origin_(std::move(origin)),
        info_(input->info()),
        input_(std::move(input)),
        receiving_for_(new_decoder()) {
    try {
      threads_[0] = start(&LiveReader::receive);
      threads_[1] = start(&LiveReader::decode);
    } catch (...) {
      origin_->stop();
      throw;
    }
  }

  ~LiveReader() override { origin_->stop(); }

  VideoInfo info() const override { return info_; }
  std::int64_t dropped() const override { return dropped_; }

  std::optional<VideoFrame> next() override {
    return with_subject(origin_->name(), [&]() -> std::optional<VideoFrame> {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, origin_->token(), [&] { return newest_.has_value(); });
      if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
      if (origin_->stopped() || !newest_) return std::nullopt;
      const Numbered frame = std::move(*newest_);
      newest_.reset();
      lock.unlock();
      return VideoFrame{converter_.upright_picture(frame.decoded), frame.index, frame.seconds};
    });
  }

 private:
  struct Numbered {
    Decoded decoded;
    std::int64_t index = 0;
    double seconds = 0;
  };

  std::jthread start(void (LiveReader::*work)()) {
    return std::jthread([this, work] {
      try {
        (this->*work)();
      } catch (...) {
        {
          const std::scoped_lock lock(mutex_);
          failure_ = std::current_exception();
        }
        origin_->stop();
      }
    });
  }

  std::shared_ptr<Decoder> new_decoder() const {
    return std::make_shared<Decoder>(input_->stream(), origin_->options().threads, true);
  }

  void receive() {
    std::chrono::milliseconds pause = kFirstPause;
    bool is_lost = false;
    while (!origin_->stopped()) {
      while (Owned<AVPacket> packet = input_ ? input_->read() : nullptr) {
        if (std::exchange(is_lost, false)) origin_->notice("it is back");
        pause = kFirstPause;
        const std::size_t bytes = packet->size;
        const bool is_key = (packet->flags & AV_PKT_FLAG_KEY) != 0;
        Arrival arrival{std::move(packet), receiving_for_, input_->has_clock()};
        backlog_.push({std::move(arrival), bytes, is_key, std::chrono::steady_clock::now()});
      }
      if (origin_->stopped()) return;
      if (!std::exchange(is_lost, true)) origin_->notice(input_->failure().value_or("") + "; reconnecting");
      input_.reset();
      wait_for(pause);
      pause = std::min(2 * pause, kLongestPause);
      reconnect();
    }
  }

  void wait_for(std::chrono::milliseconds pause) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, origin_->token(), pause, [] { return false; });
  }

  void reconnect() {
    if (origin_->stopped()) return;
    try {
      input_ = origin_->open();
      receiving_for_ = new_decoder();
    } catch (const Error&) {
      // A camera that is starting up refuses in every way there is.
      input_.reset();
    }
  }

  void decode() {
    std::shared_ptr<Decoder> decoder;
    while (const auto entry = backlog_.pop(origin_->token())) {
      const Arrival& arrival = entry->packet;
      if (decoder && (decoder != arrival.decoder || entry->dropped_before > 0)) {
        decoder->send(nullptr);
        publish(*decoder);
        decoder->restart();
      }
      if (decoder != arrival.decoder) clock_.forget_stamps();
      decoder = arrival.decoder;
      last_arrival_ = entry->time;
      has_clock_ = arrival.has_clock;
      decoder->send(arrival.packet.get());
      // Whoever joins a stream must wait for a key frame, and has lost nothing.
      const int skipped = decoder->take_skipped();
      const int lost = entry->dropped_before + (count_ > 0 ? skipped : 0);
      count_ += lost;
      dropped_ += lost;
      if (++packets_without_frame_ == kMostPacketsWithoutFrame) {
        origin_->notice("data is coming, but no frame that can be decoded");
      }
      publish(*decoder);
    }
  }

  void publish(Decoder& decoder) {
    while (std::optional<Decoded> frame = decoder.receive()) {
      packets_without_frame_ = 0;
      const double seconds = clock_.time_of(has_clock_ ? frame->stamp : std::nullopt, last_arrival_);
      const std::scoped_lock lock(mutex_);
      if (newest_) ++dropped_;
      newest_ = Numbered{std::move(*frame), count_++, seconds};
      changed_.notify_all();
    }
  }

  std::unique_ptr<Origin> origin_;
  VideoInfo info_;
  Converter converter_;

  // The receiving thread's.
  std::unique_ptr<Input> input_;
  std::shared_ptr<Decoder> receiving_for_;

  // The decoding thread's.
  LiveClock clock_;
  Time last_arrival_;
  bool has_clock_ = true;
  std::int64_t count_ = 0;
  std::int64_t packets_without_frame_ = 0;

  Backlog<Arrival> backlog_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<Numbered> newest_;
  std::exception_ptr failure_;
  std::atomic<std::int64_t> dropped_ = 0;
  std::array<std::jthread, 2> threads_;
};

}  // namespace

std::unique_ptr<VideoReader> read_live(std::unique_ptr<Origin> origin, std::unique_ptr<Input> input) {
  return std::make_unique<LiveReader>(std::move(origin), std::move(input));
}

}  // namespace boxkiln::ffmpeg
