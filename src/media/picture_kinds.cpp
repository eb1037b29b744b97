#include "media/picture_kinds.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/file_kind.h"
#include "base/has_at.h"
#include "base/large_files.h"
#include "base/lower_case.h"
#include "media/decoders.h"
#include "media/stored_numbers.h"

namespace boxkiln {
namespace {

using namespace std::string_view_literals;

/// Enough for every signature of a format that can be read.
constexpr std::size_t kSignatureBytes = 32;

constexpr std::array kPictureEndings{".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp",
                                     ".bmp", ".dib", ".tif", ".tiff", ".pbm", ".pgm", ".ppm", ".pnm", ".pam",
                                     // These are to be named as unreadable, not passed over.
                                     ".heic", ".heif", ".hif", ".avif", ".gif", ".jxl", ".jp2", ".dng",
                                     ".arw", ".cr2", ".cr3", ".nef", ".orf", ".pef", ".raf", ".rw2"};

/// Notes, which may be as many as the pictures; thumbnails, backups and unfinished copies; and Motion JPEG.
constexpr std::array kEndingsBesidePictures{".txt",  ".json",       ".xml",   ".xmp", ".csv",
                                            ".npy",  ".thm",        ".ovr",   ".bak", ".tmp",
                                            ".part", ".crdownload", ".mjpeg", ".mjpg"};

template <class Endings>
bool ends_in_one_of(const std::string& path, const Endings& endings) {
  const std::size_t dot = path.rfind('.');
  return dot != std::string::npos && std::ranges::count(endings, lower_case(path.substr(dot))) > 0;
}

bool starts_with_one_of(std::string_view bytes, std::initializer_list<std::string_view> marks) {
  return std::ranges::any_of(marks, [&](std::string_view mark) { return bytes.starts_with(mark); });
}

/// Texts begin with "BM" too, but do not go on with the size of a header.
bool is_bmp(std::string_view bytes) {
  const std::uint32_t header_bytes = StoredNumbers{bytes}.at(14, 4);
  return bytes.starts_with("BM") && header_bytes >= 12 && header_bytes <= 124;
}

/// Its signature is so short that a comment or a width must follow.
bool is_pnm(std::string_view bytes) {
  if (starts_with_one_of(bytes, {"P7\n", "P7\r\n"})) return true;
  if (bytes.size() < 3 || bytes[0] != 'P' || bytes[1] < '1' || bytes[1] > '6') return false;
  const std::size_t word = bytes.find_first_not_of(" \t\r\n", 2);
  const std::size_t end = bytes.find_first_not_of("0123456789", word);
  if (end == std::string_view::npos) return false;
  return bytes[end] == '#' || (word > 2 && std::isspace(static_cast<unsigned char>(bytes[end])) != 0);
}

PictureDecoder decoder_by_signature(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xD8")) return decode_jpeg;
  if (bytes.starts_with("\x89PNG")) return decode_png;
  if (bytes.starts_with("RIFF") && has_at(bytes, 8, "WEBP")) return decode_webp;
  if (starts_with_one_of(bytes, {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv})) return decode_tiff;
  if (is_bmp(bytes)) return decode_bmp;
  return is_pnm(bytes) ? decode_pnm : nullptr;
}

/// Of MP4 and its relatives, which list their brands in the first box.
bool has_brand(std::string_view bytes, std::initializer_list<std::string_view> brands) {
  if (!has_at(bytes, 4, "ftyp")) return false;
  const std::string_view box = bytes.substr(0, std::min(StoredNumbers{bytes, true}.at(0, 4), 256U));
  for (std::size_t at = 8; at < box.size(); at += 4) {
    if (starts_with_one_of(box.substr(at), brands)) return true;
  }
  return false;
}

/// Most are TIFF files whose first picture is only a thumbnail.
bool is_camera_raw(std::string_view bytes) {
  constexpr std::uint32_t kSubfileType = 254;
  constexpr std::uint32_t kPhotometric = 262;
  constexpr std::uint32_t kSubdirectories = 330;
  constexpr std::uint32_t kDngVersion = 50706;
  constexpr std::uint32_t kColourFilterArray = 32803;
  return starts_with_one_of(bytes,
                            {"FUJIFILMCCD-RAW", "IIRO", "IIRS", "MMOR", "IIU\0"sv, "II*\0\x10\0\0\0CR"sv}) ||
         has_brand(bytes, {"crx "}) || tiff_field(bytes, kDngVersion).has_value() ||
         tiff_field(bytes, kPhotometric) == kColourFilterArray ||
         (tiff_field(bytes, kSubfileType) == 1U && tiff_field(bytes, kSubdirectories).has_value());
}

/// Throws if it is a picture or a document of a format that has no decoder.
void refuse_other_formats(std::string_view bytes) {
  const auto refuse = [](const char* kind, const char* command) {
    fail_unsupported("it is {}, which Boxkiln does not read; convert it, as with `{}`", kind, command);
  };
  if (is_camera_raw(bytes)) refuse("a camera's raw file", "darktable-cli FILE photo.jpg");
  if (has_brand(bytes, {"avif", "avis"})) refuse("an AVIF picture", "avifdec FILE photo.png");
  if (has_brand(bytes, {"heic", "heix", "hevc", "mif1", "msf1"}))
    refuse("a HEIC picture", "heif-convert FILE photo.jpg");
  if (starts_with_one_of(bytes, {"GIF87a", "GIF89a"}))
    refuse("a GIF picture", "magick FILE -coalesce frame-%d.png");
  if (starts_with_one_of(bytes, {"\xFF\x0A", "\0\0\0\x0CJXL "sv}))
    refuse("a JPEG XL picture", "djxl FILE photo.png");
  if (starts_with_one_of(bytes, {"\xFF\x4F\xFF\x51", "\0\0\0\x0CjP  "sv}))
    refuse("a JPEG 2000 picture", "magick FILE photo.png");
  if (bytes.starts_with("%PDF-")) refuse("a PDF document", "pdftoppm -png FILE page");
}

[[noreturn]] void fail_no_picture(std::string_view bytes) {
  if (bytes.empty()) fail_input("the file is empty");
  if (bytes.substr(0, 1024).find("<svg") != std::string_view::npos &&
      bytes.find("<html") == std::string_view::npos)
    fail_unsupported("it is an SVG drawing; render it, as with `rsvg-convert FILE -o drawing.png`");
  if (has_at(bytes, 4, "ftyp"))
    fail_input("it is a video, not a picture; for `detect`, end its name in .mp4");
  if (starts_with_one_of(bytes, {"#EXTM3U", "ffconcat "}))
    fail_unsupported("it is a playlist, which is not followed; give the videos or the stream that it names");
  refuse_other_kind(bytes, Expected::picture);
  fail_input("not a JPEG or PNG picture, nor WebP, BMP, TIFF or PNM");
}

}  // namespace

PictureDecoder decoder_for(std::string_view bytes) {
  refuse_other_formats(bytes);
  const PictureDecoder decoder = decoder_by_signature(bytes);
  if (decoder == nullptr) fail_no_picture(bytes);
  return decoder;
}

bool is_picture_name(const std::string& path) {
  return ends_in_one_of(path, kPictureEndings);
}

bool starts_as_picture(const std::string& path) {
  std::error_code ignored;
  try {
    return std::filesystem::is_regular_file(path, ignored) &&
           decoder_by_signature(read_file_part(path, 0, kSignatureBytes)) != nullptr;
  } catch (const Error&) {
    return false;
  }
}

bool counts_as_picture(const std::string& path) {
  return is_picture_name(path) ||
         (!path.ends_with('~') && !ends_in_one_of(path, kEndingsBesidePictures) && starts_as_picture(path));
}

}  // namespace boxkiln
