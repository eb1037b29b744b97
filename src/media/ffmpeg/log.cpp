#include "media/ffmpeg/log.h"

#include <mutex>
#include <utility>

namespace boxkiln::ffmpeg {
namespace {

/// Others in the process may use the same FFmpeg, so a decoder's `opaque` need not be ours.
struct Listeners {
  std::mutex mutex;
  std::set<void*> logs;
  const AVClass* decoder_class = nullptr;
};

Listeners& listeners() {
  static auto* const all = new Listeners;
  return *all;
}

void on_message(void* about, int level, const char* pattern, va_list) {
  if (level > AV_LOG_ERROR || about == nullptr) return;
  if (about == complaints().about) {
    ++complaints().count;
  } else if (*static_cast<const AVClass**>(about) == listeners().decoder_class) {
    DecoderLog::hear(*static_cast<const AVCodecContext*>(about), pattern);
  }
}

}  // namespace

void take_over_log(const Api& api) {
  listeners().decoder_class = api.avcodec_get_class();
  api.av_log_set_callback(on_message);
}

Complaints& complaints() {
  thread_local Complaints heard;
  return heard;
}

DecoderLog::DecoderLog() {
  const std::scoped_lock lock(listeners().mutex);
  listeners().logs.insert(this);
}

DecoderLog::~DecoderLog() {
  const std::scoped_lock lock(listeners().mutex);
  listeners().logs.erase(this);
}

bool DecoderLog::take_damage() {
  const std::scoped_lock lock(listeners().mutex);
  has_frames_ = true;
  return std::exchange(damaged_, false);
}

bool DecoderLog::has_habits() const {
  const std::scoped_lock lock(listeners().mutex);
  return !habits_.empty();
}

void DecoderLog::hear(const AVCodecContext& decoder, const char* pattern) {
  const std::scoped_lock lock(listeners().mutex);
  if (!listeners().logs.contains(decoder.opaque)) return;
  DecoderLog& log = *static_cast<DecoderLog*>(decoder.opaque);
  if (!log.has_frames_) log.habits_.insert(pattern);
  log.damaged_ |= !log.habits_.contains(pattern);
}

}  // namespace boxkiln::ffmpeg
