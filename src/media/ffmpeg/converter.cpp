#include "media/ffmpeg/converter.h"

#include "base/fail.h"

namespace boxkiln::ffmpeg {
namespace {

constexpr int kUnity = 1 << 16;
// FFmpeg's vector code writes whole groups of pixels, even past the end of a row.
constexpr int kPixelsInGroup = 32;

bool has_full_range(const AVFrame& frame) {
  switch (frame.format) {
    case AV_PIX_FMT_YUVJ411P:
    case AV_PIX_FMT_YUVJ420P:
    case AV_PIX_FMT_YUVJ422P:
    case AV_PIX_FMT_YUVJ440P:
    case AV_PIX_FMT_YUVJ444P:
    case AV_PIX_FMT_GRAY8:
    case AV_PIX_FMT_GRAY10:
    case AV_PIX_FMT_GRAY12:
    case AV_PIX_FMT_GRAY16:
      return true;
    default:
      return frame.color_range == AVCOL_RANGE_JPEG;
  }
}

void describe(SwsContext* context, const AVFrame& frame, const std::string& side) {
  av().av_opt_set_int(context, (side + "w").c_str(), frame.width, 0);
  av().av_opt_set_int(context, (side + "h").c_str(), frame.height, 0);
  av().av_opt_set_int(context, (side + "_format").c_str(), frame.format, 0);
  av().av_opt_set_int(context, (side + "_range").c_str(), has_full_range(frame), 0);
}

/// An untagged video is BT.601 at any size, as it is to FFmpeg and OpenCV.
const int* matrix_of(const AVFrame& frame) {
  const bool is_tagged = frame.colorspace != AVCOL_SPC_UNSPECIFIED && frame.colorspace != AVCOL_SPC_RGB;
  return av().sws_getCoefficients(is_tagged ? static_cast<int>(frame.colorspace) : SWS_CS_ITU601);
}

}  // namespace

void Converter::prepare(const AVFrame& source, const AVFrame& target) {
  const auto tags_of = [](const AVFrame& frame) {
    return Tags{frame.width, frame.height, frame.format, frame.colorspace, frame.color_range};
  };
  const std::array wanted{tags_of(source), tags_of(target)};
  if (context_ && wanted == prepared_for_) return;
  Owned<SwsContext> context(allocated(av().sws_alloc_context()));
  describe(context.get(), source, "src");
  describe(context.get(), target, "dst");
  av().av_opt_set(context.get(), "sws_flags", "bicubic", 0);
  if (av().sws_init_context(context.get(), nullptr, nullptr) < 0) {
    fail_unsupported("FFmpeg cannot convert the colours of its {}x{} frames", source.width, source.height);
  }
  av().sws_setColorspaceDetails(context.get(), matrix_of(source), has_full_range(source), matrix_of(target),
                                has_full_range(target), 0, kUnity, kUnity);
  context_ = std::move(context);
  prepared_for_ = wanted;
}

void Converter::convert(const AVFrame& source, AVFrame& target) {
  prepare(source, target);
  const int rows = av().sws_scale(context_.get(), source.data, source.linesize, 0, source.height, target.data,
                                  target.linesize);
  if (rows < 0) fail_input("cannot convert the colours of a frame: {}", error_text(rows));
}

Image Converter::upright_picture(const Decoded& frame) {
  const AVFrame& source = *frame.pixels;
  if (source.width % kPixelsInGroup != 0) {
    const Owned<AVFrame> padded = new_frame(AV_PIX_FMT_RGB24, source.width, source.height);
    convert(source, *padded);
    const std::size_t stride = padded->linesize[0];
    return turned(Image({padded->data[0], source.width, source.height, stride}), frame.turn);
  }
  Image picture(source.width, source.height);
  const Owned<AVFrame> target = new_frame();
  target->format = AV_PIX_FMT_RGB24;
  target->width = source.width;
  target->height = source.height;
  target->data[0] = picture.pixels().data();
  target->linesize[0] = 3 * source.width;
  convert(source, *target);
  return turned(std::move(picture), frame.turn);
}

}  // namespace boxkiln::ffmpeg
