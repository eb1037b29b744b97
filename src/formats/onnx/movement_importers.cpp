#include "base/convert.h"
#include "formats/onnx/node_reader.h"
#include "graph/ops/movement.h"
#include "graph/ops/reshape.h"
#include "graph/ops/sequence.h"

namespace boxkiln::onnx {
namespace {

Values import_constant(NodeReader& node) {
  if (node.has("value_int"))
    return {node.constant(make_tensor<std::int64_t>({}, {node.integer("value_int", 0)}))};
  if (node.has("value_ints")) return {node.list(node.required<Shape>("value_ints"))};
  if (node.has("value_float")) return {node.scalar(node.required<float>("value_float"))};
  if (node.has("value_floats")) {
    const auto values = node.get<std::vector<float>>("value_floats");
    return {node.constant(make_tensor({static_cast<std::int64_t>(values.size())}, values))};
  }
  if (!node.has("value")) node.expect_all_read();
  return {node.constant(node.required<Tensor>("value"))};
}

Values import_constant_of_shape(NodeReader& node) {
  const Tensor value = node.get("value", Tensor(DataType::float32, {}));
  return {node.add(Expand(), {node.constant(value.reshaped({})), node.input(0)})};
}

Values import_range(NodeReader& node) {
  node.ignore("stash_type");
  return import_plain<Range>(node);
}

Values import_reshape(NodeReader& node) {
  Reshape op;
  op.allow_zero = node.flag("allowzero");
  return {node.add(op, node.inputs())};
}

Values import_shape(NodeReader& node) {
  return {node.sizes(node.input(0), node.integer("start", 0), node.integer("end", INT64_MAX))};
}

template <class T>
Values import_with_axes(NodeReader& node) {
  return {node.add(T(), {node.input(0), node.list_input(1, "axes", 13)})};
}

Values import_concat(NodeReader& node) {
  node.required<std::int64_t>("axis");
  return import_with_axis<Concat>(node);
}

Values import_slice(NodeReader& node) {
  if (node.opset() >= 10) return import_plain<Slice>(node);
  return {node.add(Slice(), {node.input(0), node.list_input(1, "starts", 10), node.list_input(2, "ends", 10),
                             node.list_input(3, "axes", 10)})};
}

Values import_split(NodeReader& node) {
  auto op = std::make_shared<Split>();
  op->axis = node.integer("axis", 0);
  op->parts = node.integer("num_outputs", node.output_count());
  if (op->parts != node.output_count())
    fail_input("it declares {} outputs, but has {}", op->parts, node.output_count());
  return node.add_node(op, {node.input(0), node.list_input(1, "split", 13)}, node.output_count());
}

Values import_pad(NodeReader& node) {
  Pad op;
  op.mode = static_cast<Pad::Mode>(node.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  if (node.opset() >= 11) return {node.add(op, node.inputs())};
  const ValueId data = node.input(0);
  return {node.add(op, {data, node.list(node.required<Shape>("pads")),
                        node.scalar(node.get("value", 0.0F), node.element(data))})};
}

std::int64_t block_size(NodeReader& node) {
  const auto block = node.required<std::int64_t>("blocksize");
  if (block < 1 || block > INT32_MAX) fail_input("the block size is {}", block);
  return block;
}

/// Splits the input into six axes, permutes them, and merges them into a picture.
ValueId rearrange(NodeReader& node, ValueId split, Shape permutation, ValueId pixels) {
  const ValueId moved = node.transpose(node.add(Reshape(), {node.input(0), split}), std::move(permutation));
  return node.add(Reshape(), {moved, node.joined({node.list({0, -1}), pixels})});
}

bool channels_vary_slowest(NodeReader& node) {
  return node.choice("mode", {"DCR", "CRD"}) == 1;
}

Values import_depth_to_space(NodeReader& node) {
  const std::int64_t block = block_size(node);
  const bool slowest = channels_vary_slowest(node);
  const ValueId pixels = node.sizes(node.input(0), 2);
  const ValueId split =
      node.joined({node.list(slowest ? Shape{0, -1, block, block} : Shape{0, block, block, -1}), pixels});
  return {rearrange(node, split, slowest ? Shape{0, 1, 4, 2, 5, 3} : Shape{0, 3, 4, 1, 5, 2},
                    node.apply(Function::mul, {pixels, node.list({block})}))};
}

Values import_space_to_depth(NodeReader& node) {
  const ValueId block = node.list({block_size(node)});
  const ValueId rows = node.apply(Function::div, {node.sizes(node.input(0), 2, 3), block});
  const ValueId columns = node.apply(Function::div, {node.sizes(node.input(0), 3), block});
  return {rearrange(node, node.joined({node.list({0, 0}), rows, block, columns, block}),
                    channels_vary_slowest(node) ? Shape{0, 1, 3, 5, 2, 4} : Shape{0, 3, 5, 1, 2, 4},
                    node.joined({rows, columns}))};
}

Values import_trilu(NodeReader& node) {
  const ValueId data = node.input(0);
  ValueId diagonal = node.add(Unsqueeze(), {node.positions(node.sizes(data, -2, -1)), node.list({1})});
  if (node.optional_input(1) != kNoValue) diagonal = node.apply(Function::add, {diagonal, node.input(1)});
  const ValueId kept = node.apply(node.flag("upper", true) ? Function::greater_equal : Function::less_equal,
                                  {node.positions(node.sizes(data, -1)), diagonal});
  return {node.apply(Function::where, {kept, data, node.scalar(0, node.element(data))})};
}

}  // namespace

Importers movement_importers() {
  return {
      {"Concat", import_concat},
      {"Constant", {import_constant, "No strings or sparse tensors"}},
      {"ConstantOfShape", import_constant_of_shape},
      {"DepthToSpace", import_depth_to_space},
      {"Expand", import_plain<Expand>},
      {"Flatten", import_with_axis<Flatten>},
      {"Pad", {import_pad, "It cannot both crop an axis and reflect or wrap it"}},
      {"Range", import_range},
      {"Reshape", import_reshape},
      {"Shape", import_shape},
      {"Slice", import_slice},
      {"SpaceToDepth", import_space_to_depth},
      {"Split", import_split},
      {"Squeeze", import_with_axes<Squeeze>},
      {"Tile", import_plain<Tile>},
      {"Transpose",
       [](NodeReader& node) { return Values{node.transpose(node.input(0), node.get<Shape>("perm"))}; }},
      {"Trilu", import_trilu},
      {"Unsqueeze", import_with_axes<Unsqueeze>},
  };
}

}  // namespace boxkiln::onnx
