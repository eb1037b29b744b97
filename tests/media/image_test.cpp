#include "boxkiln/image.h"

#include <filesystem>

#include "base/files.h"
#include "media/codecs.h"
#include "support/errors.h"
#include "support/scratch.h"

namespace boxkiln::testing {
namespace {

using Bytes = std::vector<std::uint8_t>;

Bytes pixels_of(const Image& image) {
  return {image.pixels().begin(), image.pixels().end()};
}

std::string from_hex(std::string_view digits) {
  std::string bytes;
  for (std::size_t at = 0; at < digits.size(); at += 2) {
    bytes += static_cast<char>(std::stoi(std::string(digits.substr(at, 2)), nullptr, 16));
  }
  return bytes;
}

/// Two rows of three grey blocks, numbered 0 to 5 by their brightness.
Image blocks() {
  Image image(24, 16);
  for (int at = 0; at < 24 * 16 * 3; ++at)
    image.pixels()[at] = 40 * (at / 3 % 24 / 8 + 3 * (at / 3 / 24 / 8));
  return image;
}

std::string block_numbers(const Image& image) {
  std::string numbers;
  for (int y = 0; y < image.height(); y += 8) {
    for (int x = 0; x < image.width(); x += 8) {
      numbers += std::to_string((image.pixels()[3 * (y * image.width() + x)] + 20) / 40);
    }
    numbers += '/';
  }
  return numbers;
}

std::string jpeg_with_exif(const std::string& tiff) {
  const std::string segment =
      from_hex("ffe100") + static_cast<char>(tiff.size() + 8) + from_hex("457869660000");
  return encode_jpeg(blocks()).insert(2, segment + tiff);
}

TEST(Image, ReadsEveryKindOfPng) {
  const Bytes colours{10, 20, 30, 200, 100, 50};
  const std::vector<std::tuple<std::string, std::string, Bytes>> cases{
      {"palette with transparency",
       "0103000000ceecedc900000006504c54450a141ec8643277a0b39c0000000174524e530040e6d8660000000a49444154789c6"
       "3700000004200412937f4ef",
       colours},
      {"grey with alpha",
       "08040000005e2bb7010000000d49444154789c636067f8d5000002950182750f746a",
       {7, 7, 7, 250, 250, 250}},
      {"colour with alpha", "0806000000f4227f8a0000001149444154789c63e4129163d81720d20000063201e0bb669f29",
       colours},
      {"one bit", "0100000000dc5942270000000a49444154789c63700000004200412937f4ef", {0, 0, 0, 255, 255, 255}},
      {"sixteen bits", "10020000002bd0349e0000001549444154081d63e4e212119193dbb72f20404404000ed402be8d4dd320",
       colours},
  };
  for (const auto& [kind, middle, expected] : cases) {
    const std::string file =
        from_hex("89504e470d0a1a0a0000000d494844520000000200000001" + middle + "0000000049454e44ae426082");
    EXPECT_EQ(pixels_of(decode_image(file)), expected) << kind;
  }
}

TEST(Image, ReadsGreyProgressiveAndCmykJpeg) {
  const std::string finest_table = from_hex("ffdb004300") + std::string(64, '\1');
  const std::string grey =
      from_hex("ffd8") + finest_table +
      from_hex(
          "ffc2000b080001000201011100ffc40014000100000000000000000000000000000008ffda000801010000000133ff00ff"
          "c40014100100000000000000000000000000000000ffda00080101000105027fffc4001410010000000000000000000000"
          "0000000000ffda0008010100063f027fffc40014100100000000000000000000000000000000ffda0008010100013f217f"
          "ffda00080101000000107fffc40014100100000000000000000000000000000000ffda0008010100013f107fffd9");
  EXPECT_EQ(pixels_of(decode_image(grey)), Bytes(6, 90));
  const std::string cmyk =
      from_hex("ffd8ffee000e41646f626500640000000000") + finest_table +
      from_hex(
          "ffc000140800010002044311004d11005911004b1100ffc40017000003010000000000000000000000000004090a0bffc4"
          "0014100100000000000000000000000000000000ffda000e0443004d0059004b00003f00bf80ecff00cfe1ffd9");
  EXPECT_EQ(pixels_of(decode_image(cmyk)), (Bytes{191, 95, 0, 191, 95, 0}));
}

TEST(Image, TurnsUprightInBothByteOrders) {
  const std::vector<std::string> expected{"012/345/",  "210/543/",  "543/210/",  "345/012/",
                                          "03/14/25/", "30/41/52/", "52/41/30/", "25/14/03/"};
  for (int turn = 1; turn <= 8; ++turn) {
    const std::string digit = std::to_string(turn);
    for (const std::string& tiff : {"4d4d002a0000000800010112000300000001000" + digit + "0000",
                                    "49492a0008000000010012010300010000000" + digit + "000000"}) {
      EXPECT_EQ(block_numbers(decode_image(jpeg_with_exif(from_hex(tiff)))), expected[turn - 1]) << tiff;
    }
  }
}

TEST(Image, IgnoresDamagedExif) {
  for (const char* tiff : {"", "4d4d", "4d4d002affffffff", "4d4d002a00000008ffff0112"}) {
    EXPECT_EQ(block_numbers(decode_image(jpeg_with_exif(from_hex(tiff)))), "012/345/") << tiff;
  }
}

TEST(Image, RefusesAFileCutAnywhere) {
  for (const std::string& file : {encode_png(blocks()), encode_jpeg(blocks())}) {
    for (std::size_t size = 4; size < file.size(); ++size) {
      EXPECT_ERROR(decode_image(file.substr(0, size)), "cut short") << size;
    }
  }
}

TEST(Image, RefusesDamagedPixelsAndAbsurdSizes) {
  std::string png = encode_png(blocks());
  png[png.find("IDAT") + 12] ^= 0x55;
  EXPECT_ERROR(decode_image(png), "cannot read the PNG picture");
  std::string jpeg = encode_jpeg(blocks());
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, from_hex("f000f000"));
  EXPECT_ERROR(decode_image(jpeg), "61440x61440 is too large");
}

TEST(Image, NamesTheFileThatItCannotRead) {
  const Scratch scratch;
  write_file(scratch / "empty.png", "");
  write_file(scratch / "text.jpg", "hello");
  EXPECT_ERROR(read_image(scratch / "missing.png"), "missing.png: cannot open it");
  EXPECT_ERROR(read_image(scratch / "empty.png"), "empty.png: the file is empty");
  EXPECT_ERROR(read_image(scratch / "text.jpg"), "text.jpg: not a JPEG or PNG");
  write_file(scratch / "list.m3u8", "#EXTM3U\na.ts\n");
  EXPECT_ERROR(read_image(scratch / "list.m3u8"), "list.m3u8: it is a playlist");
}

TEST(Image, WritesByNameAndReadsByContent) {
  const Scratch scratch;
  write_image(scratch / "new/folder/a.PNG", blocks());
  write_image(scratch / "b.jpeg", blocks());
  std::filesystem::rename(scratch / "b.jpeg", scratch / "b.png");
  EXPECT_EQ(pixels_of(read_image(scratch / "new/folder/a.PNG")), pixels_of(blocks()));
  EXPECT_TRUE(read_file(scratch / "b.png").starts_with("\xFF\xD8"));
  EXPECT_EQ(block_numbers(read_image(scratch / "b.png")), "012/345/");
  EXPECT_ERROR(write_image(scratch / "c.gif", blocks()), "must end in .png");
  EXPECT_ERROR(write_image(scratch / "d.png", Image()), "has no pixels");
  EXPECT_FALSE(std::filesystem::exists(scratch / "d.png"));
}

TEST(Image, CopiesPaddedBgrRows) {
  const Bytes rows{1, 2, 3, 99, 4, 5, 6};
  EXPECT_EQ(pixels_of(Image({rows.data(), 1, 2, 4, PixelFormat::bgr})), (Bytes{3, 2, 1, 6, 5, 4}));
  EXPECT_ERROR(Image({rows.data(), 1, 2, 2}), "stride");
  EXPECT_ERROR(Image(ImageView{nullptr, 1, 2}), "null");
}

}  // namespace
}  // namespace boxkiln::testing
