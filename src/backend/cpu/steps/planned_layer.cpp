#include "backend/cpu/steps/planned_layer.h"

#include "graph/ops/layer.h"

namespace boxkiln::cpu {
namespace {

View with_rows(View view) {
  if (view.rank() == 3) {
    view.shape.insert(view.shape.begin() + 2, 1);
    view.strides.insert(view.strides.begin() + 2, 0);
  }
  return view;
}

}  // namespace

PlannedLayer::PlannedLayer(const WindowGeometry& geometry, const View& from, const View& to,
                           const View& addend)
    : input(with_rows(from)), output(with_rows(to)), residual(with_rows(addend)) {
  const auto slide = [&](int axis) {
    return Slide{geometry.input[axis],   geometry.output[axis],    geometry.kernel[axis],
                 geometry.strides[axis], geometry.dilations[axis], geometry.pads_begin[axis],
                 geometry.pads_end[axis]};
  };
  const bool has_rows = geometry.input.size() == 2;
  layer = {has_rows ? slide(0) : Slide{}, slide(has_rows ? 1 : 0), input.shape[1], output.shape[1]};
}

void PlannedLayer::set_epilogue(Builder& builder, const Node& node, const Epilogue& epilogue) {
  if (touches_levels(builder.graph, node)) {
    input_zero = epilogue.levels.data_zero;
    finishing.emplace(builder, node, epilogue, output, residual);
  } else {
    layer.epilogue = epilogue;
  }
}

Layer PlannedLayer::bound(const Task& task) const {
  Layer result = layer;
  if (input.element == DataType::float32) result.input = task.pictures(input);
  if (!finishing) {
    result.output = task.pictures(output);
    result.residual = task.pictures(residual);
  }
  return result;
}

}  // namespace boxkiln::cpu
