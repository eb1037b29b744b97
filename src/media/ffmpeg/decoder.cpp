#include "media/ffmpeg/decoder.h"

#include <array>
#include <cstring>

#include "base/fail.h"
#include "media/codecs.h"

namespace boxkiln::ffmpeg {
namespace {

// Draining gives an error for each damaged frame still held, and a faulty decoder gives them for ever.
constexpr int kMostErrorsInARow = 256;

/// A display matrix takes (x, y) to (m0 x + m3 y, m1 x + m4 y). The nearest right angle is used.
Turn turn_of(const std::uint8_t* bytes, std::size_t size) {
  std::array<std::int32_t, 9> matrix{};
  if (bytes == nullptr || size < sizeof matrix) return {};
  std::memcpy(matrix.data(), bytes, sizeof matrix);
  const bool transpose = std::llabs(matrix[1]) > std::llabs(matrix[0]);
  return {transpose, matrix[transpose ? 3 : 0] < 0, matrix[transpose ? 1 : 4] < 0};
}

Turn turn_of(const AVStream& stream) {
#if BOXKILN_STREAMS_HAVE_SIDE_DATA
  std::size_t size = 0;
  const std::uint8_t* bytes = av().av_stream_get_side_data(&stream, AV_PKT_DATA_DISPLAYMATRIX, &size);
  return turn_of(bytes, size);
#else
  for (int index = 0; index < stream.codecpar->nb_coded_side_data; ++index) {
    const AVPacketSideData& side = stream.codecpar->coded_side_data[index];
    if (side.type == AV_PKT_DATA_DISPLAYMATRIX) return turn_of(side.data, side.size);
  }
  return {};
#endif
}

}  // namespace

Decoder::Decoder(const AVStream& stream, int threads, bool live) : turn_(turn_of(stream)) {
  const AVCodecID id = stream.codecpar->codec_id;
  const AVCodec* codec = av().avcodec_find_decoder(id);
  if (codec == nullptr)
    fail_unsupported("FFmpeg has no decoder for its codec, {}", av().avcodec_get_name(id));
  context_.reset(allocated(av().avcodec_alloc_context3(codec)));
  int status = av().avcodec_parameters_to_context(context_.get(), stream.codecpar);
  context_->pkt_timebase = stream.time_base;
  context_->max_pixels = kMostPixels;
  context_->thread_count = threads;
  if (live) context_->thread_type = FF_THREAD_SLICE;
  // These mark no frame as damaged. Told to fail instead, they refuse whole videos over a faulty header.
  if (id == AV_CODEC_ID_HEVC || id == AV_CODEC_ID_MJPEG) log_.watch(*context_);
  if (status >= 0) status = av().avcodec_open2(context_.get(), codec, nullptr);
  if (status < 0) fail_input("cannot decode its {}: {}", av().avcodec_get_name(id), error_text(status));
}

void Decoder::note(int status) {
  if (status == AVERROR(ENOMEM)) fail_input("a frame needs more memory than there is");
  damaged_ |= status < 0;
}

void Decoder::send(const AVPacket* packet) {
  if (packet != nullptr) {
    has_key_frame_ |= (packet->flags & AV_PKT_FLAG_KEY) != 0;
    if (!has_key_frame_) {
      ++skipped_;
      return;
    }
    if ((packet->flags & AV_PKT_FLAG_DISCARD) == 0) ++frames_owed_;
  }
  note(av().avcodec_send_packet(context_.get(), packet));
}

std::optional<Decoded> Decoder::receive() {
  Owned<AVFrame> frame = new_frame();
  for (int errors = 0; errors < kMostErrorsInARow; ++errors) {
    const int status = av().avcodec_receive_frame(context_.get(), frame.get());
    if (status == AVERROR_EOF) damaged_ |= log_.take_damage();
    if (status == AVERROR(EAGAIN) || status == AVERROR_EOF) break;
    note(status);
    if (status < 0) continue;
    --frames_owed_;
    damaged_ |= frame->decode_error_flags != 0 || (frame->flags & AV_FRAME_FLAG_CORRUPT) != 0;
    damaged_ |= log_.take_damage();
    const AVFrameSideData* matrix = av().av_frame_get_side_data(frame.get(), AV_FRAME_DATA_DISPLAYMATRIX);
    const Turn turn = matrix != nullptr ? turn_of(matrix->data, matrix->size) : turn_;
    std::optional<double> stamp;
    if (frame->best_effort_timestamp != AV_NOPTS_VALUE) {
      stamp = frame->best_effort_timestamp * av_q2d(context_->pkt_timebase);
    }
    return Decoded{std::move(frame), turn, stamp};
  }
  return std::nullopt;
}

void Decoder::restart() {
  av().avcodec_flush_buffers(context_.get());
  has_key_frame_ = false;
  has_restarted_ = true;
}

}  // namespace boxkiln::ffmpeg
