#include <gtest/gtest.h>

#include <cstring>

#include "base/convert.h"
#include "graph/ops/detection.h"
#include "recipe/placement.h"

namespace boxkiln::testing {
namespace {

using Floats = std::vector<float>;
using Suppression = SelectBoxes::Suppression;

Floats preprocess(Preprocess op, const ImageView& image, Canvas canvas, Resizing resize,
                  ResizeFilter filter = ResizeFilter::opencv) {
  op.width = canvas.width;
  op.height = canvas.height;
  op.tabulated = filter != ResizeFilter::opencv;
  const Placement placement = place(image, canvas, {.resize = resize, .filter = filter});
  Tensor frames(DataType::int64, {1, kFrameFields});
  std::memcpy(frames.bytes().data(), &placement.frame, sizeof(Frame));
  return to_floats(op.evaluate({&frames, 1})[0]);
}

TEST(Preprocess, ResizesExactlyAsOpenCvAndPillow) {
  // Each sum weighs the bytes of that library's result by their positions, counted from 1.
  const std::vector<std::tuple<ResizeFilter, int, int, Canvas, std::int64_t>> cases{
      {ResizeFilter::opencv, 64, 48, {32, 24}, 314138935},
      {ResizeFilter::opencv, 64, 48, {23, 31}, 270810596},
      {ResizeFilter::opencv, 17, 9, {40, 33}, 933886858},
      {ResizeFilter::opencv, 30, 20, {30, 20}, 190052859},
      {ResizeFilter::opencv, 96, 60, {32, 20}, 211030520},
      {ResizeFilter::pillow, 64, 48, {23, 31}, 270209942},
      {ResizeFilter::pillow, 17, 9, {40, 33}, 934836894},
      {ResizeFilter::pillow_bicubic, 64, 48, {23, 31}, 270210873},
      {ResizeFilter::pillow_bicubic, 17, 9, {40, 33}, 935838466}};
  Preprocess op;
  op.channels_last = true;
  for (const auto& [filter, width, height, canvas, expected] : cases) {
    std::vector<std::uint8_t> pixels(3 * width * height);
    for (std::size_t at = 0; at < pixels.size(); ++at) pixels[at] = at * at / 7 % 256;
    std::int64_t sum = 0;
    std::int64_t position = 0;
    for (const float byte :
         preprocess(op, {pixels.data(), width, height}, canvas, Resizing::stretch, filter)) {
      sum += ++position * static_cast<int>(byte);
    }
    EXPECT_EQ(sum, expected) << width << "x" << height;
  }
}

TEST(Placing, RoundsAsUltralyticsDoes) {
  const auto content = [](int width, int height) {
    const Frame frame =
        place({nullptr, width, height}, {64, 64}, {.resize = Resizing::letterbox_rounded}).frame;
    return Shape{frame.content_width, frame.content_height, frame.left, frame.top};
  };
  // Halves go to the even number, and an odd pixel of padding to the far side.
  EXPECT_EQ(content(128, 41), (Shape{64, 20, 0, 22}));
  EXPECT_EQ(content(43, 128), (Shape{22, 64, 21, 0}));
  EXPECT_EQ(content(100, 33), (Shape{64, 21, 0, 21}));
}

TEST(Preprocess, PadsSwapsAndNormalises) {
  const std::array<std::uint8_t, 3> pixel{10, 20, 30};
  Preprocess op;
  op.bgr = true;
  op.mean = {1, 2, 3};
  op.scale = {1, 2, 3};
  op.pad = 5;
  EXPECT_EQ(preprocess(op, {pixel.data(), 1, 1}, {3, 1}, Resizing::letterbox_centered),
            (Floats{4, 29, 4, 6, 36, 6, 6, 21, 6}));
  EXPECT_EQ(preprocess(op, {pixel.data(), 1, 1, 0, PixelFormat::bgr}, {2, 1}, Resizing::letterbox),
            (Floats{9, 4, 36, 6, 81, 6}));
}

Floats select(Suppression suppression, const Floats& settings) {
  const std::vector<Tensor> inputs{
      make_tensor<float>({1, 4, 4}, {0, 0, 10, 10, 3, 0, 13, 10, 50, 50, 60, 60, 0, 0, 10, 10}),
      make_tensor<float>({1, 4}, {0.5F, 1, 0.5F, 0.25F}), make_tensor<float>({1, 4}, {0, 1, 0, 0}),
      make_tensor<float>({3}, settings)};
  SelectBoxes op;
  op.suppression = suppression;
  const std::vector<Tensor> outputs = op.evaluate(inputs);
  Floats rows = to_floats(outputs[0]);
  rows.resize(6 * to_integers(outputs[1])[0]);
  return rows;
}

TEST(SelectBoxes, ThresholdsSortsAndSuppresses) {
  const Floats best_three{3, 0, 13, 10, 1, 1, 0, 0, 10, 10, 0.5F, 0, 50, 50, 60, 60, 0.5F, 0};
  EXPECT_EQ(select(Suppression::none, {0.25F, 0, 1}), best_three);
  EXPECT_EQ(select(Suppression::greedy, {0, 0.5F, 0}), best_three);
  EXPECT_EQ(select(Suppression::greedy, {0, 0.5F, 1}), (Floats{3, 0, 13, 10, 1, 1, 50, 50, 60, 60, 0.5F, 0}));
  EXPECT_EQ(select(Suppression::weighted, {0.25F, 0.5F, 1}),
            (Floats{2, 0, 12, 10, 1, 1, 50, 50, 60, 60, 0.5F, 0}));
  EXPECT_EQ(select(Suppression::greedy, {1, 0.5F, 1}), Floats());
}

}  // namespace
}  // namespace boxkiln::testing
