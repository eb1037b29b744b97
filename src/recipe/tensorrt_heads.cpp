#include "recipe/tensorrt_heads.h"

#include <algorithm>

#include "base/fail.h"
#include "recipe/grids.h"

namespace boxkiln {
namespace {

using Output = const NetworkOutput&;

bool holds_ssd_rows(const Shape& shape) {
  return shape.size() == 4 && shape[1] == 1 && shape[3] == 7;
}

bool are_detectnet_maps(const Shape& coverages, const Shape& edges) {
  return coverages.size() == 4 && edges == Shape{coverages[0], 4 * coverages[1], coverages[2], coverages[3]};
}

/// Networks round a size that the stride does not divide either way.
std::int64_t find_stride(const HeadSpec& head, Canvas canvas, std::int64_t rows, std::int64_t columns) {
  for (const std::int64_t stride : head.strides.empty() ? Shape{16, 8, 32, 4} : head.strides) {
    if (std::abs(rows * stride - canvas.height) < stride &&
        std::abs(columns * stride - canvas.width) < stride)
      return stride;
  }
  fail_input("no stride makes a grid of {}x{} from a picture of {}x{}; see 'head.strides'", columns, rows,
             canvas.width, canvas.height);
}

/// BatchedNMS_TRT's classes are floats too. Unless names tell them apart, scores are made first.
void put_scores_first(std::vector<NetworkOutput>& pair) {
  std::ranges::sort(pair, {}, [](Output it) {
    return std::tuple(!is_floating(it.element), !it.mentions("score"), it.value);
  });
}

}  // namespace

Candidates ssd_head(NodeWriter& nodes, NetworkOutputs& outputs) {
  const NetworkOutput output = outputs.take("rows of an image, a class, a score and a box (Bx1xNx7)",
                                            [](Output it) { return holds_ssd_rows(it.shape); });
  const auto parts = nodes.split(nodes.reshape(nodes.cast(output.value), {0, -1, 7}), {1, 1, 1, 4});
  return {parts[3], nodes.reshape(parts[2], {0, -1}), nodes.reshape(parts[1], {0, -1}),
          BoxUnits::canvas_fractions};
}

Candidates efficient_nms_head(NodeWriter& nodes, NetworkOutputs& outputs, const HeadSpec& head) {
  const NetworkOutput boxes = outputs.take(
      "boxes (BxNx4)", [](Output it) { return it.columns() == 4; }, "box");
  // Padding has a score of 0, which no threshold lets through, so the count is not needed.
  auto rest = outputs.take_all([&](Output it) {
    const bool is_count = boxes.rows() == 1 && it.value < boxes.value && !is_floating(it.element);
    return it.shape == Shape{boxes.shape[0], boxes.rows()} && !is_count;
  });
  if (rest.size() != 2) fail_input("it needs one score and one class for each box");
  put_scores_first(rest);
  ValueId corners = nodes.cast(boxes.value);
  if (head.y_first) corners = nodes.reorder(corners, {1, 0, 3, 2});
  return {corners, nodes.cast(rest[0].value), nodes.cast(rest[1].value),
          BoxUnits::canvas_pixels_or_fractions};
}

Candidates detectnet_head(NodeWriter& nodes, NetworkOutputs& outputs, const HeadSpec& head, Canvas canvas) {
  const std::vector<NetworkOutput> all = outputs.rest();
  const NetworkOutput coverages = outputs.take(
      "coverages (BxKxHxW) beside boxes (Bx4KxHxW)",
      [&](Output it) {
        return std::ranges::any_of(all,
                                   [&](Output other) { return are_detectnet_maps(it.shape, other.shape); });
      },
      "cov");
  const NetworkOutput edges = outputs.take(
      "boxes", [&](Output it) { return are_detectnet_maps(coverages.shape, it.shape); }, "box");
  if (coverages.is_raw()) fail_input("output '{}' has been through no sigmoid", coverages.name);
  const Shape& shape = coverages.shape;
  const Grid grid{find_stride(head, canvas, shape[2], shape[3]), shape[2], shape[3]};
  const std::int64_t cells = grid.candidates();

  std::vector<float> points = Cells({&grid, 1}).positions;
  for (float& point : points) point = point * grid.stride + head.offset;
  const ValueId point = nodes.constant({cells, 2}, points);
  const ValueId distances =
      nodes.mul(nodes.transpose(nodes.reshape(nodes.cast(edges.value), {0, -1, 4, cells}), {0, 1, 3, 2}),
                nodes.scalar(head.scale));
  const ValueId low = nodes.sub(point, nodes.columns(distances, 0, 2));
  const ValueId high = nodes.apply(Function::max, {low, nodes.add(point, nodes.columns(distances, 2, 4))});

  std::vector<float> classes;
  for (std::int64_t map = 0; map < shape[0] * shape[1]; ++map)
    classes.insert(classes.end(), cells, map % shape[1]);
  return {.boxes = nodes.reshape(nodes.concat({low, high}, -1), {0, -1, 4}),
          .scores = nodes.reshape(nodes.cast(coverages.value), {0, -1}),
          .classes = nodes.constant({shape[0], shape[1] * cells}, classes),
          .class_count = shape[1],
          .margin = 1};
}

}  // namespace boxkiln
