#include "backend/cuda/plan/place.h"

namespace boxkiln::cuda {

bool Place::has_packs(int axis, int width) const {
  if (width == 1) return true;
  if (strides[axis] != 1 || offset % width != 0) return false;
  for (int other = 0; other < shape.size(); ++other) {
    if (other != axis && shape[other] > 1 && strides[other] % width != 0) return false;
  }
  return true;
}

std::optional<std::int64_t> Place::row_pitch(int axis) const {
  const int pack = channel_pack(element);
  if (!has_packs(axis, pack) || (shape[axis] % pack != 0 && padded_axis != axis)) return {};
  const std::int64_t columns = round_up(shape[axis], pack);
  std::int64_t pitch = columns;
  std::int64_t rows = 1;
  for (int other = static_cast<int>(shape.size()) - 1; other >= 0; --other) {
    if (other == axis || shape[other] == 1) continue;
    if (rows == 1) pitch = strides[other];
    if (pitch < columns || strides[other] != pitch * rows) return {};
    rows *= shape[other];
  }
  return pitch;
}

std::optional<Place> Place::reshaped(const Shape& to) const {
  Place result{buffer, offset, element, to, Shape(to.size(), 0)};
  for (const AxisGroup& group : reshape_groups(shape, to)) {
    for (std::size_t i = 1; i < group.from.size(); ++i) {
      if (strides[group.from[i - 1]] != strides[group.from[i]] * shape[group.from[i]]) return {};
    }
    std::int64_t stride = strides[group.from.back()];
    for (auto axis = group.to.rbegin(); axis != group.to.rend(); ++axis) {
      result.strides[*axis] = stride;
      stride *= to[*axis];
    }
    if (group.from == std::vector{padded_axis} && group.to.size() == 1) result.padded_axis = group.to[0];
  }
  return result;
}

Place Place::transposed(const std::vector<int>& permutation) const {
  Place result = *this;
  for (int axis = 0; axis < permutation.size(); ++axis) {
    result.shape[axis] = shape[permutation[axis]];
    result.strides[axis] = strides[permutation[axis]];
    if (permutation[axis] == padded_axis) result.padded_axis = axis;
  }
  return result;
}

Place Place::sliced(int axis, std::int64_t start, std::int64_t step, std::int64_t count) const {
  Place result = *this;
  result.offset += start * strides[axis];
  if (count > 1) result.strides[axis] *= step;
  result.shape[axis] = count;
  if (axis == padded_axis && (count != shape[axis] || step != 1)) result.padded_axis = -1;
  return result;
}

std::pair<Shape, std::int64_t> row_strides(const Shape& shape, int axis, DataType element) {
  Shape strides(shape.size(), 1);
  std::int64_t elements = round_up(shape[axis], channel_pack(element));
  for (int other = static_cast<int>(shape.size()) - 1; other >= 0; --other) {
    if (other == axis) continue;
    strides[other] = elements;
    elements *= shape[other];
  }
  return {strides, elements};
}

std::vector<AxisGroup> reshape_groups(const Shape& from, const Shape& to) {
  std::vector<AxisGroup> groups;
  std::int64_t taken = 1;
  std::int64_t given = 1;
  int next_to = 0;
  for (int axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) continue;
    if (taken == given) groups.emplace_back();
    groups.back().from.push_back(axis);
    taken *= from[axis];
    for (; given < taken; ++next_to) {
      if (to[next_to] != 1) groups.back().to.push_back(next_to);
      given *= to[next_to];
    }
  }
  return groups;
}

}  // namespace boxkiln::cuda
