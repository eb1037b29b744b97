#include <algorithm>
#include <array>

#include "base/convert.h"
#include "graph/indexing.h"
#include "graph/ops/normalize.h"
#include "graph/ops/reshape.h"
#include "graph/ops/roi_align.h"
#include "passes/counts/sizes.h"

namespace boxkiln::passes::counts {
namespace {

using Kinds = std::initializer_list<std::string_view>;
const Kinds kMovements{"Expand", "Flatten", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"};
/// Their second input is a shape, or their third is where to stop.
const Kinds kSized{"Expand", "Reshape", "Slice", "Split"};
/// These keep rows apart only along the first axis of the first input.
const Kinds kWindowed{"BatchNorm", "Conv", "ConvTranspose", "Pool"};
const Kinds kHeavy{"Conv", "ConvTranspose", "Gemm", "MatMul", "RoiAlign"};
const Kinds kOthers{"ArgReduce",      "Concat", "DequantizeLinear", "Gather", "LayerNorm", "Pointwise",
                    "QuantizeLinear", "Reduce", "Softmax",          "Tile",   "TopK"};

bool is_among(const Kinds& kinds, const Node& node) {
  return std::ranges::count(kinds, node.op->kind()) > 0;
}

/// A node whose inputs have fixed shapes, or are rows kept by one list of flags, or sizes made of its count.
class RowWise {
 public:
  RowWise(Rewriter& rewriter, const Node& node) : rewriter_(rewriter), node_(node), writer_(rewriter, node) {}

  bool rewrite() {
    if (!read_inputs() || !reads_rows_apart() || !find_output_rows() || !is_affordable()) return false;
    const std::optional<Rows>& first = inputs_[0].rows;
    Rows rows{.flags = repeated_flags(), .among = first ? first->among : kNoValue, .leading = leading_};
    const std::vector<ValueId> data = write_data();
    for (std::size_t index = 0; index < outputs_.size(); ++index) {
      rows.data = data[index];
      rows.shape = outputs_[index].shape;
      rows.axis = axis_;
      writer_.give(rows, index);
    }
    return true;
  }

 private:
  struct Input {
    ValueId value = kNoValue;
    std::optional<Rows> rows;
    std::optional<Sizes> sizes;
  };

  bool counts_with(ValueId flags) { return (flags_ == kNoValue ? flags_ = flags : flags_) == flags; }

  bool read_inputs() {
    for (const ValueId value : node_.inputs) {
      Input& input = inputs_.emplace_back(Input{value, rows_of(rewriter_, value)});
      if (rewriter_.has_types(std::array{value})) continue;
      if (input.rows) {
        leading_ = leading_ || input.rows->leading;
        if (!counts_with(input.rows->flags)) return false;
        if (!has_plain_data(*input.rows) && !(inputs_.size() == 1 && only_moves())) return false;
        continue;
      }
      if (!is_among(kSized, node_) || inputs_.size() != (node_.as<Slice>() != nullptr ? 3 : 2)) return false;
      input.sizes = sizes_of(rewriter_, value);
      const auto fits = [&](const Size& size) {
        if (size.form == Size::Form::sum) return size.terms() == parts_of(rewriter_, flags_);
        return size.is_fixed() || (size.form == Size::Form::plain && counts_with(size.flags));
      };
      if (!input.sizes || !std::ranges::all_of(input.sizes->elements, fits)) return false;
    }
    if (flags_ == kNoValue) return false;
    capacity_ = rewriter_.shape(flags_)[0];
    return true;
  }

  bool only_moves() const {
    const auto* op = node_.as<Pointwise>();
    if (op == nullptr) return is_among(kMovements, node_);
    return op->function == Function::identity ||
           (op->function == Function::cast && op->to == DataType::int64);
  }

  /// What the shapes of the outputs cannot show.
  bool reads_rows_apart() const {
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
      const bool anywhere =
          node_.as<Pointwise>() != nullptr || node_.as<Concat>() != nullptr || node_.op->kind() == "MatMul";
      const bool allowed =
          node_.as<RoiAlign>() != nullptr ? !RoiAlign::is_map(index) : anywhere || index == 0;
      if (inputs_[index].rows && !allowed) return false;
    }
    const std::optional<Rows>& first = inputs_[0].rows;
    if (!first) return !is_among(kSized, node_) || node_.as<Expand>() != nullptr;
    const auto axis = [&](std::int64_t given) { return normalize_axis(given, first->shape.size()); };
    if (const auto* op = node_.as<Softmax>())
      return op->trailing_axes ? first->axis < axis(op->axis) : first->axis != axis(op->axis);
    if (const auto* op = node_.as<LayerNorm>()) return first->axis < axis(op->axis);
    return !is_among(kWindowed, node_) || first->axis == 0;
  }

  /// Empty if the node would fail with that many rows.
  Inferred output_types(std::int64_t count) const {
    std::vector<TensorType> types(inputs_.size());
    std::vector<Tensor> constants(inputs_.size());
    std::vector<Operand> operands;
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
      const auto& [value, rows, sizes] = inputs_[index];
      if (rows) {
        types[index] = {rows->data == kNoValue ? DataType::int64 : rewriter_.type(rows->data).element,
                        rows->shape};
        types[index].shape[rows->axis] = count;
      } else if (value != kNoValue) {
        constants[index] = sizes ? sizes->at(count) : rewriter_.constant(value);
        types[index] = sizes ? sizes->type : rewriter_.type(value);
      }
      operands.push_back(
          {value == kNoValue ? nullptr : &types[index], constants[index] ? &constants[index] : nullptr});
    }
    try {
      Inferred outputs = node_.op->infer(operands);
      if (!outputs || outputs->size() < node_.outputs.size()) return {};
      const auto* slice = node_.as<Slice>();
      const std::optional<Rows>& first = inputs_[0].rows;
      if (slice != nullptr && first && slice->resolve(operands)[first->axis].start != 0) return {};
      outputs->resize(node_.outputs.size());
      return outputs;
    } catch (const Error&) {
      return {};  // The host reports it, if the true count fails too.
    }
  }

  /// In every output one axis, and nothing else, must be in proportion to the count.
  bool find_output_rows() {
    const Inferred one = output_types(1);
    const Inferred two = output_types(2);
    const Inferred all = output_types(capacity_);
    if (!one || !two || !all) return false;
    const Shape& unit = one->front().shape;
    axis_ = static_cast<int>(std::ranges::mismatch(unit, two->front().shape).in1 - unit.begin());
    if (axis_ == std::ssize(unit)) return false;
    repeats_ = unit[axis_];
    const auto times = [&](std::int64_t count) {
      std::vector<TensorType> types = *one;
      for (TensorType& type : types) type.shape.at(axis_) = repeats_ * count;
      return types;
    };
    if (*one != times(1) || *two != times(2) || *all != times(capacity_)) return false;
    // A fixed axis of size 1 that is cut at the count shrinks only when there are no rows.
    if (node_.as<Slice>() != nullptr && output_types(0) != times(0)) return false;
    outputs_ = *all;
    const std::optional<Rows>& first = inputs_[0].rows;
    if (!first || (node_.as<Reshape>() == nullptr && node_.as<Flatten>() == nullptr)) return repeats_ == 1;
    return size_before(first->shape, first->axis) == size_before(unit, axis_) &&
           (repeats_ == 1 || first->data != kNoValue);
  }

  bool moves_positions() const {
    return inputs_[0].rows && inputs_[0].rows->data == kNoValue && only_moves();
  }

  bool repeats_a_number() const {
    return node_.as<Expand>() != nullptr && rewriter_.constant(node_.inputs[0]).size() == 1;
  }

  bool is_affordable() const {
    if (is_among(kHeavy, node_)) return capacity_ <= kMostHeavyRows;
    if (moves_positions() || repeats_a_number()) return true;
    std::int64_t read = 0;
    for (const Input& input : inputs_) read += input.rows ? element_count(input.rows->shape) : 0;
    return outputs_[0].size() <= std::max(read, kMostNewElements);
  }

  ValueId repeated_flags() {
    if (repeats_ == 1) return flags_;
    const ValueId table = writer_.expand(writer_.reshape(flags_, {capacity_, 1}), {capacity_, repeats_});
    return writer_.reshape(table, {capacity_ * repeats_});
  }

  std::vector<ValueId> write_data() {
    if (moves_positions()) return std::vector(outputs_.size(), kNoValue);
    if (repeats_a_number()) return {writer_.reshape(node_.inputs[0], {})};
    std::vector<ValueId> arguments;
    for (const auto& [value, rows, sizes] : inputs_) {
      const bool names_images = node_.as<RoiAlign>() != nullptr && arguments.size() == RoiAlign::kImages;
      if (rows) {
        const ValueId data = writer_.data_of(*rows);
        arguments.push_back(
            names_images ? writer_.filled(*rows, writer_.number(0, rewriter_.type(data).element)) : data);
      } else {
        arguments.push_back(sizes ? rewriter_.add_constant(node_.name, sizes->at(capacity_)) : value);
      }
    }
    const auto* op = node_.as<Pointwise>();
    if (op != nullptr && op->function == Function::identity) return arguments;
    if (op != nullptr && op->function == Function::cast) return {writer_.cast(arguments[0], op->to)};
    return rewriter_.add_node(node_.name, node_.op, arguments, outputs_.size());
  }

  Rewriter& rewriter_;
  const Node& node_;
  RowWriter writer_;
  std::vector<Input> inputs_;
  ValueId flags_ = kNoValue;
  std::int64_t capacity_ = 0;
  bool leading_ = false;
  std::vector<TensorType> outputs_;
  int axis_ = 0;
  /// How many rows of the outputs each row of the inputs becomes.
  std::int64_t repeats_ = 1;
};

}  // namespace

bool pass_row_wise(Rewriter& rewriter, const Node& node) {
  const bool known = is_among(kMovements, node) || is_among(kWindowed, node) || is_among(kHeavy, node) ||
                     is_among(kOthers, node);
  return known && RowWise(rewriter, node).rewrite();
}

}  // namespace boxkiln::passes::counts
