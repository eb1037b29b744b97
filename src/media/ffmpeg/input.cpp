#include "media/ffmpeg/input.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <thread>

#include "base/fail.h"
#include "base/lower_case.h"
#include "media/ffmpeg/log.h"

namespace boxkiln::ffmpeg {
namespace {

// Only formats that hold their own frames. Playlists, scripts and patterns would open whatever they name.
constexpr const char* kContainers =
    "asf,avi,dhav,flv,h264,hevc,ivf,jpeg_pipe,live_flv,m4v,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo,mpjpeg,"
    "mxf,"
    "ogg,yuv4mpegpipe";
constexpr std::array kSchemes{"rtsp", "rtsps", "rtmp", "http", "https", "tcp", "udp"};
constexpr const char* kNetworkProtocols = "rtmp,http,https,httpproxy,rtp,tcp,tls,udp";
constexpr double kHighestFrameRate = 1000;
constexpr std::chrono::milliseconds kCameraPoll{2};

class Options {
 public:
  Options() = default;
  Options(const Options&) = delete;
  Options& operator=(const Options&) = delete;
  ~Options() {
    if (entries_ != nullptr) av().av_dict_free(&entries_);
  }

  void set(const char* name, const std::string& value) {
    av().av_dict_set(&entries_, name, value.c_str(), 0);
  }
  AVDictionary** get() { return &entries_; }

 private:
  AVDictionary* entries_ = nullptr;
};

std::string scheme_of(const std::string& url) {
  return lower_case(url.substr(0, url.find(':')));
}

std::string prepare_file(const std::string& path, Options& options) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) fail_input("cannot open it: {}", std::strerror(errno));
  if (!S_ISREG(status.st_mode)) fail_input("is not an ordinary file");
  if (status.st_size == 0) fail_input("the file is empty");
  options.set("protocol_whitelist", "file");
  options.set("format_whitelist", kContainers);
  return "file:" + path;
}

std::string prepare_stream(const std::string& url, Options& options) {
  const std::string scheme = scheme_of(url);
  if (std::ranges::count(kSchemes, scheme) == 0) fail_input("a URL must be one of {}", join(kSchemes));
  // FFmpeg would take a part of the password for a host, and look it up.
  const std::string address = url.substr(scheme.size() + std::strlen("://"));
  const std::string shown = public_name(url).substr(scheme.size() + std::strlen("://"));
  const std::string authority = address.substr(0, address.find_first_of("/?#"));
  if (!authority.ends_with(shown.substr(0, shown.find_first_of("/?#")))) {
    fail_input("write /, ? and # in a password as %2F, %3F and %23, and @ after the host as %40");
  }
  options.set("protocol_whitelist", kNetworkProtocols);
  options.set("format_whitelist", text("{}{}", kContainers, scheme.starts_with("rtsp") ? ",rtsp" : ""));
  options.set("analyzeduration", "500000");
  // A lost datagram spoils every frame up to the next key frame.
  options.set("rtsp_flags", "prefer_tcp");
  options.set("allowed_media_types", "video");
  if (scheme == "https") options.set("tls_verify", "1");
  return scheme + url.substr(scheme.size());
}

/// A camera's packets lie in the driver's memory, which goes when the camera does.
Owned<AVPacket> copy_of(const AVPacket& packet) {
  Owned<AVPacket> copy = new_packet();
  if (av().av_new_packet(copy.get(), packet.size) < 0 || av().av_packet_copy_props(copy.get(), &packet) < 0) {
    throw std::bad_alloc();
  }
  std::copy_n(packet.data, packet.size, copy->data);
  return copy;
}

}  // namespace

Input::Input(const std::string& source, std::stop_token stop, std::chrono::milliseconds timeout)
    : kind_(kind_of_source(source)), stop_(std::move(stop)), timeout_(timeout) {
  if (kind_ == SourceKind::other) kind_ = SourceKind::video_file;
  open(source);
  find_video(source);
}

void Input::open(const std::string& source) {
  Options options;
  const AVInputFormat* format = kind_ == SourceKind::camera ? v4l2_format() : nullptr;
  const std::string url = kind_ == SourceKind::camera   ? source
                          : kind_ == SourceKind::stream ? prepare_stream(source, options)
                                                        : prepare_file(source, options);
  AVFormatContext* context = allocated(av().avformat_alloc_context());
  context->interrupt_callback = {
      [](void* self) -> int { return static_cast<Input*>(self)->should_give_up(); }, this};
  // Nothing can interrupt a wait for a camera.
  if (kind_ == SourceKind::camera) context->flags |= AVFMT_FLAG_NONBLOCK;
  restart_timeout();
  complaints() = {context};
  const int status = av().avformat_open_input(&context, url.c_str(), format, options.get());
  context_.reset(context);
  if (status >= 0) return;
  const bool is_unreadable =
      status == AVERROR_INVALIDDATA || status == AVERROR_EOF || status == AVERROR(EINVAL);
  if (kind_ == SourceKind::camera &&
      (is_unreadable || status == AVERROR(ENOTTY) || status == AVERROR(ENODEV))) {
    fail_input("is not a camera that gives pictures; many have a second device, for other data");
  }
  if (status == AVERROR(EIO) && !timed_out_ && url.starts_with("https:")) {
    fail_input("cannot open it: the host is unknown, or its certificate is not trusted");
  }
  if (!is_unreadable || timed_out_) fail_input("cannot open it: {}", cause(status));
  fail_input("cannot open it: it is cut short, damaged or not a video (playlists are not followed{})",
             kind_ == SourceKind::stream ? ", and a picture has to be downloaded first" : "");
}

void Input::find_video(const std::string& source) {
  if (kind_ != SourceKind::camera) {
    restart_timeout();
    // What it cannot find out now, the decoder may yet. It reads ahead, and so may meet damage.
    complaints().count = 0;
    av().avformat_find_stream_info(context_.get(), nullptr);
    damaged_ = complaints().count > 0;
    if (timed_out_) fail_input("cannot open it: {}", cause(AVERROR_EXIT));
  }
  const int best = av().av_find_best_stream(context_.get(), AVMEDIA_TYPE_VIDEO, -1, -1, nullptr, 0);
  if (best < 0 || (context_->streams[best]->disposition & AV_DISPOSITION_ATTACHED_PIC) != 0) {
    fail_input("there is no video in it");
  }
  stream_ = context_->streams[best];

  const std::string scheme = scheme_of(source);
  const bool has_length =
      context_->duration > 0 || (context_->pb != nullptr && av().avio_size(context_->pb) > 0);
  const bool is_recording = (scheme.starts_with("http") || is("rtsp")) && has_length && !is("mpjpeg");
  info_.live = kind_ != SourceKind::video_file && !is_recording;
  for (const AVRational rate :
       {stream_->avg_frame_rate, av().av_guess_frame_rate(context_.get(), stream_, nullptr)}) {
    const bool is_sane = rate.num > 0 && rate.den > 0 && av_q2d(rate) <= kHighestFrameRate;
    if (is_sane && info_.frame_rate == 0 && (has_clock() || !info_.live)) info_.frame_rate = av_q2d(rate);
  }
  if (info_.live) return;
  const double seconds = static_cast<double>(std::max<std::int64_t>(context_->duration, 0)) / AV_TIME_BASE;
  info_.frames = stream_->nb_frames > 0 ? stream_->nb_frames : std::llround(seconds * info_.frame_rate);
}

bool Input::is(std::string_view format) const {
  const std::string_view names = context_->iformat->name;
  return names.substr(0, names.find(',')) == format;
}

bool Input::has_clock() const {
  return (context_->iformat->flags & AVFMT_NOTIMESTAMPS) == 0 && !is("mjpeg") && !is("jpeg_pipe");
}

bool Input::has_one_timeline() const {
  return has_clock() && (context_->iformat->flags & AVFMT_TS_DISCONT) == 0;
}

void Input::restart_timeout() {
  deadline_ = std::chrono::steady_clock::now() + timeout_;
}

bool Input::should_give_up() {
  if (kind_ != SourceKind::video_file && std::chrono::steady_clock::now() > deadline_) timed_out_ = true;
  return timed_out_ || stop_.stop_requested();
}

std::string Input::cause(int code) const {
  if (timed_out_) return text("nothing came for {:g} s", std::chrono::duration<double>(timeout_).count());
  if (code == AVERROR_HTTP_UNAUTHORIZED) return "the user name or password is wrong or missing";
  return error_text(code);
}

Owned<AVPacket> Input::read() {
  restart_timeout();
  while (status_ >= 0) {
    Owned<AVPacket> packet = new_packet();
    complaints() = {context_.get()};
    status_ = should_give_up() ? AVERROR_EXIT : av().av_read_frame(context_.get(), packet.get());
    damaged_ |= complaints().count > 0;
    if (status_ == AVERROR(EAGAIN)) {
      status_ = 0;
      std::this_thread::sleep_for(kCameraPoll);
    } else if (status_ >= 0) {
      note_extent(*packet);
      // An empty packet would tell the decoder that the video has ended.
      if (packet->stream_index != stream_->index || packet->size == 0) continue;
      damaged_ |= (packet->flags & AV_PKT_FLAG_CORRUPT) != 0;
      return kind_ == SourceKind::camera ? copy_of(*packet) : std::move(packet);
    }
  }
  return nullptr;
}

void Input::note_extent(const AVPacket& packet) {
  bytes_reached_ = std::max(bytes_reached_, packet.pos + packet.size);
  const std::int64_t stamp = std::max(packet.pts, packet.dts);
  if (stamp == AV_NOPTS_VALUE) return;
  const double unit = av_q2d(context_->streams[packet.stream_index]->time_base);
  seconds_reached_ = std::max(seconds_reached_, (static_cast<double>(stamp) + packet.duration) * unit);
}

// FFmpeg gives the same code for a cut as for the proper end, so each format's own promise is checked.
bool Input::ended_early() const {
  const std::int64_t size = context_->pb != nullptr ? av().avio_size(context_->pb) : 0;
  if (is("mov")) {
    const AVIndexEntry* last =
        av().avformat_index_get_entry(stream_, av().avformat_index_get_entries_count(stream_) - 1);
    return size > 0 && last != nullptr && last->pos + last->size > size;
  }
  if (is("mpegts")) {
    std::int64_t packet_size = 0;
    av().av_opt_get_int(context_->priv_data, "ts_packetsize", 0, &packet_size);
    return size > 0 && packet_size > 0 && size % packet_size != 0;
  }
  if (is("yuv4mpegpipe")) return bytes_reached_ < size;
  // A stream's last packet may not say how long it lasts.
  const double slack = std::max(1.0, info_.frame_rate > 0 ? 2 / info_.frame_rate : 0);
  if (is("avi")) {
    // A file that was written to a pipe claims 2^30 frames.
    if (stream_->nb_frames >= (1 << 30)) return false;
    // FFmpeg scales the duration down if the first gigabyte is not all there.
    const bool is_scaled = stream_->duration > 0 && stream_->duration < stream_->nb_frames;
    return is_scaled || seconds_reached_ + slack < stream_->nb_frames * av_q2d(stream_->time_base);
  }
  return context_->duration_estimation_method == AVFMT_DURATION_FROM_STREAM &&
         seconds_reached_ + slack < static_cast<double>(context_->duration) / AV_TIME_BASE;
}

std::optional<std::string> Input::failure() const {
  const int transfer = context_->pb != nullptr ? context_->pb->error : 0;
  const int code = transfer < 0 ? transfer : status_;
  if (timed_out_ || (code != AVERROR_EOF && code != AVERROR_INVALIDDATA)) return cause(code);
  if (info_.live) return "it ended";
  if (ended_early()) return "the file is cut short";
  if (code == AVERROR_INVALIDDATA) return "the file is cut short or damaged";
  return std::nullopt;
}

bool Input::seek(double seconds) {
  if (!has_one_timeline()) return false;
  restart_timeout();
  const std::int64_t stamp = std::llround(seconds / av_q2d(stream_->time_base));
  status_ = std::min(av().av_seek_frame(context_.get(), stream_->index, stamp, AVSEEK_FLAG_BACKWARD), 0);
  return status_ == 0;
}

}  // namespace boxkiln::ffmpeg
