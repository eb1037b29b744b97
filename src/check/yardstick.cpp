#include "check/yardstick.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "base/convert.h"
#include "base/text.h"
#include "graph/ops/levels.h"

namespace boxkiln {
namespace {

/// Sizes and scales that go with a picture are no more than this for each image.
constexpr std::int64_t kMostSideValues = 4;

bool holds_pictures(const Tensor& input) {
  return (is_floating(input.type()) || is_eight_bit(input.type())) && input.shape().size() > 1 &&
         input.size() > kMostSideValues * input.shape()[0];
}

void make_blank(std::span<double> picture, bool /*is_integer*/) {
  std::ranges::fill(picture,
                    std::reduce(picture.begin(), picture.end()) / static_cast<double>(picture.size()));
}

void add_one_level_of_noise(std::span<double> picture, bool is_integer) {
  const auto [least, most] = std::ranges::minmax(picture);
  const double level = is_integer ? 1 : (most - least) / UINT8_MAX;
  std::mt19937 random(0);
  for (double& value : picture) value = std::clamp(value + (random() % 2 == 0 ? level : -level), least, most);
}

}  // namespace

const Yardstick kCalibratedYardstick{"a blank picture", make_blank, 0.75};
const Yardstick kQuantisedModelYardstick{"one grey level of noise", add_one_level_of_noise, 1.5};

std::vector<Tensor> Yardstick::changed(Tensors inputs) const {
  std::vector<Tensor> result(inputs.begin(), inputs.end());
  for (Tensor& input : result) {
    if (!holds_pictures(input)) continue;
    Tensor picture = convert(input, DataType::float64).clone();
    change(picture.values<double>(), !is_floating(input.type()));
    input = convert(picture, input.type());
  }
  return result;
}

void Yardstick::judge(TensorComparison& output, const TensorComparison& moved, double allowed_anyway) const {
  if (output.passed || output.overflowed) return;
  if (output.follows_selection) {
    output.passed = output.not_judged = true;
    output.note = "rounding changes which rows are selected";
  } else if (output.distance && moved.distance) {
    output.worst_share = *output.distance / std::max(factor * *moved.distance, allowed_anyway);
    output.passed = output.worst_share <= 1;
    output.note = text("distance {:.3g}; {} makes {:.3g}", *output.distance, other_picture, *moved.distance);
  }
}

}  // namespace boxkiln
