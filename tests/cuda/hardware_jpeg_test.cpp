#include "backend/cuda/libraries/hardware_jpeg.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "base/files.h"
#include "boxkiln/error.h"
#include "media/codecs.h"
#include "support/corpus.h"
#include "support/devices.h"

namespace boxkiln::cuda {
namespace {

class HardwareJpegOnCuda : public ::testing::Test {
 protected:
  void SetUp() override {
    REQUIRE_CORPUS();
    REQUIRE_DEVICE("cuda");
    try {
      decoder_ = make_jpeg_decoder(Device::open(0));
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    for (const char* name : {"crowd.jpg", "woman.jpg"})
      files_.push_back(read_file(testing::corpus_path(std::string("images/") + name)));
    files_.push_back(encode_jpeg(Image(ImageView{decode_jpeg(files_[0]).pixels().data(), 131, 77})));
  }

  std::vector<std::optional<DevicePicture>> decode() const {
    return decoder_->decode(std::vector<std::string_view>(files_.begin(), files_.end()));
  }

  static Image fetch(const DevicePicture& picture) {
    const Device& device = Device::open(0);
    const DeviceScope scope(device);
    const Stream stream(device);
    ImageView view = picture.view;
    std::vector<std::uint8_t> rows(view.stride * view.height);
    copy_on(stream.handle(), rows.data(), view.pixels, rows.size());
    stream.wait();
    view.pixels = rows.data();
    return Image(view);
  }

  /// Decoders may round their transforms differently, by a level or so.
  static void expect_as_on_the_host(const std::optional<DevicePicture>& picture, const std::string& file) {
    if (!picture) FAIL() << "it was declined";
    const Image actual = fetch(*picture);
    const Image expected = decode_jpeg(file);
    ASSERT_EQ(actual.width(), expected.width());
    ASSERT_EQ(actual.height(), expected.height());
    double distance = 0;
    for (std::size_t at = 0; at < actual.pixels().size(); ++at)
      distance += std::abs(actual.pixels()[at] - expected.pixels()[at]);
    EXPECT_LT(distance / static_cast<double>(actual.pixels().size()), 1);
  }

  std::unique_ptr<JpegDecoder> decoder_;
  std::vector<std::string> files_;
};

TEST_F(HardwareJpegOnCuda, GivesTheHostsPixelsWhichOutliveLaterCallsAndTheDecoder) {
  const auto first = decode();
  const std::vector<std::string> files = files_;
  std::swap(files_[0], files_[2]);
  for (int call = 0; call < 3; ++call) decode();
  decoder_.reset();
  for (std::size_t index = 0; index < files.size(); ++index)
    expect_as_on_the_host(first[index], files[index]);
}

TEST_F(HardwareJpegOnCuda, LeavesBadFilesToTheHostAndDecodesTheirNeighbours) {
  files_.insert(files_.begin() + 1, {files_[0].substr(0, files_[0].size() / 2), "", "\xFF\xD8\xFF\xD9"});
  const auto pictures = decode();
  for (const int index : {1, 2, 3}) EXPECT_FALSE(pictures[index].has_value()) << index;
  for (const int index : {0, 4, 5}) expect_as_on_the_host(pictures[index], files_[index]);
}

}  // namespace
}  // namespace boxkiln::cuda
