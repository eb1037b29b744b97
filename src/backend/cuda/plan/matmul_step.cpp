#include "backend/cuda/plan/kernel_writer.h"
#include "backend/cuda/plan/steps.h"

namespace boxkiln::cuda {
namespace {

/// The place as a stack of matrices with one stride between them, if it is one.
std::optional<MatrixProduct::Matrix> as_matrices(KernelWriter& writer, const std::optional<Place>& place,
                                                 std::int64_t batch, bool written) {
  if (!place || place->element != DataType::float32) return {};
  const std::int64_t rows = place->shape.end()[-2];
  const std::int64_t columns = place->shape.back();
  const std::int64_t count = element_count(place->shape) / (rows * columns);
  const std::optional<Place> stack = place->reshaped({count, rows, columns});
  if (!stack || (count != 1 && count != batch) || stack->strides[0] < 0 || place->offset % 4 != 0) return {};
  const bool row_major = stack->strides[2] == 1 && stack->strides[1] >= columns;
  if (!row_major && (stack->strides[1] != 1 || stack->strides[2] < rows || written)) return {};
  return MatrixProduct::Matrix{writer.argument(*place, written), DataType::float32, row_major,
                               stack->strides[row_major ? 1 : 2], stack->strides[0]};
}

}  // namespace

Step matmul_step(Planner& planner, const Node& node) {
  const Graph& graph = planner.graph();
  Placement& placement = planner.placement();
  const ValueId left = node.inputs[0];
  const ValueId right = node.inputs[1];
  planner.prepare_rereading(left);
  planner.prepare_rereading(right);
  const Shape& shape = graph.shape(node.outputs[0]);
  MatrixProduct product;
  product.math = placement.math_of(node) == Precision::fp32 ? Precision::fp32 : Precision::tf32;
  product.rows = shape.end()[-2];
  product.columns = shape.back();
  product.depth = graph.shape(left).back();
  product.batch = element_count(shape) / (product.rows * product.columns);

  const Index index = matrix_index(shape, "row", "column");
  KernelWriter writer(placement);
  writer.include("matmul.cuh");
  const Place output = placement.make_home(node.outputs[0], false);
  std::vector<std::string> functions;
  for (const ValueId input : {left, right}) {
    functions.push_back(
        text("[&](int batch, int row, int column) {{ return {}[0]; }}", writer.read_broadcast(input, index)));
  }
  functions.push_back(text("[&](int batch, int row, int column, auto pack) {{ {}; }}",
                           writer.write(output, index, {}, "pack")));

  const auto blocks_with = [&](int tile) {
    return product.batch * ceil_div(product.rows, tile) * ceil_div(product.columns, tile);
  };
  int tile = 64;
  while (tile > 16 && blocks_with(tile) < planner.target().multiprocessors) tile /= 2;
  const auto a = as_matrices(writer, placement.view(left), product.batch, false);
  const auto b = as_matrices(writer, placement.view(right), product.batch, false);
  const auto c = as_matrices(writer, output, product.batch, true);
  Step step = writer.finish(
      node.name, "MatMul", {text("matmul {0}x{0}", tile), "", blocks_with(tile)},
      text("matmul<{}, {}, {}, {}, {}>({});\n", product.rows, product.columns, product.depth, tile,
           placement.inner_axis(right) == graph.type(right).rank() - 1, join(functions, ",\n")));
  step.info.multiply_adds = element_count(shape) * product.depth;
  if (a && b && c && step.info.multiply_adds >= kLeastLibraryWork) {
    product.left = *a;
    product.right = *b;
    product.output = *c;
    step.product = product;
  }
  return step;
}

}  // namespace boxkiln::cuda
