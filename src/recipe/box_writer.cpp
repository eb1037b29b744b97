#include "recipe/box_writer.h"

#include <limits>

namespace boxkiln {

ValueId BoxWriter::column(ValueId rows, std::int64_t index) {
  return reshape(columns(rows, index, index + 1), {0, -1});
}

ValueId BoxWriter::pair(ValueId rows, std::int64_t first) {
  return columns(reshape(rows, {0, 0, 1, -1}), first, first + 2);
}

ValueId BoxWriter::positions(std::span<const Grid> grids) {
  const Cells cells(grids);
  return constant({std::ssize(cells.strides), 1, 2}, cells.positions);
}

ValueId BoxWriter::strides(std::span<const Grid> grids) {
  const Cells cells(grids);
  return constant({std::ssize(cells.strides), 1, 1}, cells.strides);
}

ValueId BoxWriter::corners(ValueId centre, ValueId size) {
  return reshape(add(centre, mul(size, constant({2, 1}, {-0.5F, 0.5F}))), {0, 0, 4});
}

Candidates BoxWriter::best_class(ValueId rows, std::int64_t begin, std::int64_t end) {
  if (end - begin > 1) {
    const ValueId scores = expose_faults(columns(rows, begin, end));
    return {.scores = largest(scores), .classes = position_of_largest(scores), .class_count = end - begin};
  }
  const Shape each{shape(rows)[0], shape(rows)[1]};
  const ValueId zeros = constant(each, std::vector<float>(element_count(each)));
  return {.scores = column(rows, begin), .classes = zeros, .class_count = 1};
}

ValueId BoxWriter::expose_faults(ValueId scores) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  return where(apply(Function::greater, {scores, scalar(-kInfinity)}), scores, scalar(kInfinity));
}

ValueId BoxWriter::keep_faults(ValueId probabilities, ValueId logits) {
  return add(probabilities, sub(logits, logits));
}

}  // namespace boxkiln
