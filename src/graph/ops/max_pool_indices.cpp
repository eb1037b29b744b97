#include "graph/ops/max_pool_indices.h"

#include "graph/operands.h"
#include "graph/ops/window_walk.h"

namespace boxkiln {
namespace {

std::int64_t column_major_offset(std::int64_t offset, const Shape& shape) {
  std::int64_t turned = 0;
  for (auto size = shape.rbegin(); size != shape.rend(); ++size) {
    turned = turned * *size + offset % *size;
    offset /= *size;
  }
  return turned;
}

}  // namespace

void MaxPoolIndices::fields(FieldVisitor& visit) {
  pool.window.fields(visit);
  visit("ceil_mode", pool.ceil_mode);
  visit("column_major", column_major);
}

Inferred MaxPoolIndices::infer(Operands inputs) const {
  Inferred types = pool.infer(inputs);
  if (types) types->front().element = DataType::int64;
  return types;
}

std::vector<Tensor> MaxPoolIndices::evaluate(Tensors inputs) const {
  const Call call(*this, inputs);
  Tensor output = call.make_output();
  if (output.size() == 0) return {output};
  const WindowGeometry geometry = pool.geometry(call.operands());
  const std::vector<WindowRun> runs = window_runs(geometry);
  const std::int64_t plane = element_count(geometry.input);
  auto next = output.values<std::int64_t>().begin();
  for (std::int64_t start = 0; start < inputs[0].size(); start += plane) {
    const std::span<const float> pixels = inputs[0].values<float>().subspan(start, plane);
    Shape winners(element_count(geometry.output), -1);
    for (const WindowRun& run : runs) {
      for (std::int64_t i = 0; i < run.count; ++i) {
        const std::int64_t at = run.input + i * geometry.strides.back();
        std::int64_t& best = winners[run.output + i];
        if (best < 0 || pixels[at] > pixels[best]) best = at;
      }
    }
    for (const std::int64_t best : winners)
      *next++ = best < 0 ? best : start + (column_major ? column_major_offset(best, geometry.input) : best);
  }
  return {output};
}

}  // namespace boxkiln
