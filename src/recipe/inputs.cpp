#include "recipe/inputs.h"

#include <algorithm>

#include "base/fail.h"

namespace boxkiln {
namespace {

/// How plainly an input takes a picture; 0 if it cannot.
int likeness_to_a_picture(const TensorInfo& input) {
  const Shape& shape = input.shape;
  const bool holds_pixels = is_floating(input.type) || input.type == DataType::uint8;
  if (shape.size() == 4 && (shape[1] == 3 || shape[3] == 3)) return 3;
  // Some exporters leave even the number of channels free.
  if (shape.size() == 4 && shape[1] < 0 && holds_pixels) return 2;
  return shape.size() == 3 && holds_pixels && (shape[0] == 3 || shape[2] == 3) ? 1 : 0;
}

}  // namespace

std::string describe_input(const TensorInfo& input) {
  return text("'{}' ({})", input.name, to_string(TensorType{input.type, input.shape}));
}

NetworkInputs::NetworkInputs(std::vector<TensorInfo> inputs) : inputs_(std::move(inputs)) {
  const auto found = std::ranges::max_element(inputs_, {}, likeness_to_a_picture);
  if (found == inputs_.end() || likeness_to_a_picture(*found) == 0) {
    std::vector<std::string> all;
    for (const TensorInfo& input : inputs_) all.push_back(describe_input(input));
    fail_input("it needs an input of Nx3xHxW, NxHxWx3 or 3xHxW, but the model takes {}", join(all));
  }
  picture_ = found - inputs_.begin();
  channels_last_ = found->shape[has_batch_axis() ? 1 : 0] != 3 && found->shape.back() == 3;
}

NetworkInputs::Role NetworkInputs::role(std::size_t input) const {
  if (input == picture_) return Role::picture;
  const Shape& shape = inputs_[input].shape;
  if (shape.size() == 2 && (shape[1] == 2 || shape[1] < 0)) return Role::pair;
  const bool is_mask = !is_floating(inputs_[input].type) || inputs_[input].name.ends_with("mask");
  return shape.size() == 3 && is_mask ? Role::mask : Role::unknown;
}

std::int64_t NetworkInputs::count(Role role) const {
  std::int64_t found = 0;
  for (std::size_t input = 0; input < inputs_.size(); ++input) found += this->role(input) == role ? 1 : 0;
  return found;
}

std::int64_t NetworkInputs::least_batch() const {
  return has_batch_axis() ? std::max<std::int64_t>(picture().min_shape[0], 1) : 1;
}

Canvas NetworkInputs::nearest(Canvas wanted, std::int64_t multiple) const {
  const Canvas least = sides_of(picture().min_shape);
  const Canvas most = sides_of(picture().max_shape);
  const auto side = [&](std::int64_t size, std::int64_t low, std::int64_t high) {
    const std::int64_t padded = round_up(std::max({size, low, std::int64_t{1}}), multiple);
    if (high < 0 || padded <= high) return padded;
    const std::int64_t largest = high / multiple * multiple;
    return largest >= std::max<std::int64_t>(low, 1) ? largest : high;
  };
  if (most.width >= 0 && wanted.width > most.width)
    wanted = {most.width, wanted.height * most.width / wanted.width};
  if (most.height >= 0 && wanted.height > most.height)
    wanted = {wanted.width * most.height / wanted.height, most.height};
  return {side(wanted.width, least.width, most.width), side(wanted.height, least.height, most.height)};
}

std::vector<Shape> NetworkInputs::shapes(Canvas canvas, std::int64_t batch) const {
  std::vector<Shape> all(inputs_.size(), Shape{batch, 2});
  for (std::size_t input = 0; input < all.size(); ++input) {
    if (role(input) != Role::mask) continue;
    // Some exports fix the mask's size, since the network scales it anyway.
    const auto side = [&](int axis, std::int64_t size) {
      const TensorInfo& mask = inputs_[input];
      return mask.min_shape[axis] == mask.max_shape[axis] ? mask.max_shape[axis] : size;
    };
    all[input] = {batch, side(1, canvas.height), side(2, canvas.width)};
  }
  all[picture_] = has_batch_axis() ? Shape{batch, 3, 3, 3} : Shape{3, 3, 3};
  all[picture_][height_axis()] = canvas.height;
  all[picture_][height_axis() + 1] = canvas.width;
  return all;
}

}  // namespace boxkiln
