#include "media/codec_guard.h"
#include "media/codecs.h"
#include "media/orientation.h"

// libjpeg's headers need <cstdio> before them, and jerror.h needs jpeglib.h.
#include <jpeglib.h>

#include <jerror.h>

namespace boxkiln {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr int kQuality = 92;
// Real progressive files have about ten scans. Each costs a pass over the picture, however short it is.
constexpr int kMostScans = 500;

CodecGuard& guard_of(j_common_ptr codec) {
  return *static_cast<CodecGuard*>(codec->client_data);
}

void on_error(j_common_ptr codec) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  codec->err->format_message(codec, message.data());
  guard_of(codec).abandon(codec->err->msg_code == JWRN_JPEG_EOF ? kCutShort : message.data());
}

/// libjpeg only warns of lost pixels, and paints them grey.
void on_message(j_common_ptr codec, int level) {
  const int code = codec->err->msg_code;
  const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                        code == JWRN_NOT_SEQUENTIAL;
  if (level < 0 && !harmless) on_error(codec);
}

void on_progress(j_common_ptr codec) {
  if (reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number > kMostScans) {
    guard_of(codec).abandon("it has too many scans");
  }
}

template <class Codec>
struct Session {
  explicit Session(const char* task) : guard(task) {
    codec.err = jpeg_std_error(&errors);
    errors.error_exit = on_error;
    errors.emit_message = on_message;
    codec.client_data = &guard;
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { jpeg_destroy(reinterpret_cast<j_common_ptr>(&codec)); }

  CodecGuard guard;
  jpeg_error_mgr errors{};
  Codec codec{};
};

std::string exif_of(const jpeg_decompress_struct& codec) {
  constexpr std::string_view kPrefix("Exif\0\0", 6);
  for (const auto* marker = codec.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view contents(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (contents.starts_with(kPrefix)) return std::string(contents.substr(kPrefix.size()));
  }
  return {};
}

/// Adobe's files store the light that each ink lets through, and others the ink.
void inks_to_rgb(std::span<const std::uint8_t> inks, bool adobe, std::uint8_t* rgb) {
  const auto light = [&](std::size_t at) { return adobe ? inks[at] : 255 - inks[at]; };
  for (std::size_t at = 0; at < inks.size(); at += 4) {
    for (int channel = 0; channel < 3; ++channel) *rgb++ = (light(at + channel) * light(at + 3) + 127) / 255;
  }
}

/// A file whose header has been read.
struct Reading : Session<jpeg_decompress_struct> {
  explicit Reading(std::string_view bytes) : Session("read the JPEG picture") {
    guard.run([&] {
      jpeg_create_decompress(&codec);
      codec.progress = &progress;
      jpeg_mem_src(&codec, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_save_markers(&codec, kExifMarker, 0xFFFF);
      jpeg_read_header(&codec, TRUE);
    });
  }

  jpeg_progress_mgr progress{on_progress};
};

}  // namespace

std::optional<ImageView> size_of_plain_jpeg(std::string_view bytes) {
  if (!bytes.starts_with("\xFF\xD8") || !bytes.ends_with("\xFF\xD9")) return std::nullopt;
  try {
    const Reading reading(bytes);
    const ImageView size{.width = static_cast<int>(reading.codec.image_width),
                         .height = static_cast<int>(reading.codec.image_height)};
    if (is_upright(exif_of(reading.codec)) && std::int64_t{size.width} * size.height <= kMostPixels)
      return size;
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

Image decode_jpeg(std::string_view bytes) {
  Reading session(bytes);
  jpeg_decompress_struct& codec = session.codec;
  const std::string exif = exif_of(codec);
  Image image(codec.image_width, codec.image_height);
  const bool inked = codec.num_components == 4;
  std::vector<std::uint8_t> inks(inked ? 4 * codec.image_width : 0);
  codec.out_color_space = inked ? JCS_CMYK : JCS_RGB;
  session.guard.run([&] {
    jpeg_start_decompress(&codec);
    for (int y = 0; y < image.height(); ++y) {
      std::uint8_t* rgb = &image.pixels()[std::size_t{3} * y * image.width()];
      JSAMPROW row = inked ? inks.data() : rgb;
      jpeg_read_scanlines(&codec, &row, 1);
      inks_to_rgb(inks, codec.saw_Adobe_marker != 0, rgb);
    }
    jpeg_finish_decompress(&codec);
  });
  return turn_upright(std::move(image), exif);
}

std::string encode_jpeg(const Image& image) {
  // libjpeg's memory destination loses track of its buffer on an error, so the output goes through a stream.
  struct Stream {
    char* data = nullptr;
    std::size_t size = 0;
    std::FILE* file = ::open_memstream(&data, &size);
    ~Stream() {
      if (file != nullptr) std::fclose(file);
      std::free(data);
    }
  } stream;
  if (stream.file == nullptr) fail_system("out of memory for a JPEG picture");
  Session<jpeg_compress_struct> session("write a JPEG picture");
  jpeg_compress_struct& codec = session.codec;
  session.guard.run([&] {
    jpeg_create_compress(&codec);
    jpeg_stdio_dest(&codec, stream.file);
    codec.image_width = image.width();
    codec.image_height = image.height();
    codec.input_components = 3;
    codec.in_color_space = JCS_RGB;
    jpeg_set_defaults(&codec);
    jpeg_set_quality(&codec, kQuality, TRUE);
    // Colour at full resolution keeps thin lines and small labels sharp.
    codec.comp_info[0].h_samp_factor = codec.comp_info[0].v_samp_factor = 1;
    jpeg_start_compress(&codec, TRUE);
    for (int y = 0; y < image.height(); ++y) {
      auto* row = const_cast<JSAMPROW>(&image.pixels()[std::size_t{3} * y * image.width()]);
      jpeg_write_scanlines(&codec, &row, 1);
    }
    jpeg_finish_compress(&codec);
  });
  return {stream.data, stream.size};
}

}  // namespace boxkiln
