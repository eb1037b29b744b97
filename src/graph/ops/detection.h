#pragma once

#include <array>

#include "graph/op.h"

// Recipes lower to these operators. They are never stored.
namespace boxkiln {

/// Where one picture is and where it lands in the network's input: one row of Preprocess's input.
struct Frame {
  std::int64_t address;  ///< Of the pixels, in the memory of the device that runs the graph.
  std::int64_t stride;
  std::int64_t width;
  std::int64_t height;
  std::int64_t is_bgr;
  std::int64_t content_width;  ///< The size that it is resized to. Zero leaves only padding.
  std::int64_t content_height;
  std::int64_t left;
  std::int64_t top;
  std::int64_t taps;  ///< The address of its TapTable, in the same memory, if Preprocess is `tabulated`.
};
inline constexpr std::int64_t kFrameFields = sizeof(Frame) / sizeof(std::int64_t);

/// Input: int64 [B, kFrameFields]. Output: float32 [B, 3, H, W] or [B, H, W, 3] of (pixel - mean) * scale.
/// Unless it is `tabulated`, it resizes as OpenCV's 8-bit INTER_LINEAR does, bit for bit.
struct Preprocess final : Op {
  BOXKILN_OP(Preprocess);

  std::int64_t height = 0;
  std::int64_t width = 0;
  bool bgr = false;  ///< The network's channel order, which `mean` and `scale` follow.
  bool channels_last = false;
  std::array<float, 3> mean{0, 0, 0};
  std::array<float, 3> scale{1, 1, 1};
  float pad = 0;  ///< The pixel value around the content; it is normalised too.
  bool pad_with_mean = false;
  bool tabulated = false;

  float padding(int channel) const { return pad_with_mean ? mean[channel] : pad; }
};

/// Thresholds and suppresses candidates, best first; the lower index wins a tie.
/// Inputs: boxes [B, A, 4] as x1, y1, x2, y2; scores [B, A]; classes [B, A]; settings [3]: the score to
/// exceed, the IoU to exceed for suppression, and 1 if classes suppress each other. All are float32. Outputs:
/// float32 [B, A, 6] of x1, y1, x2, y2, score, class; int32 [B] counts. Rows past a count are undefined.
struct SelectBoxes final : Op {
  BOXKILN_OP(SelectBoxes);

  enum class Suppression {
    none,
    greedy,
    weighted,  ///< A kept box becomes the score-weighted mean of itself and those it suppresses.
  };
  Suppression suppression = Suppression::greedy;
};

}  // namespace boxkiln
