#include "passes/counts/sizes.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/convert.h"
#include "graph/indexing.h"
#include "graph/operands.h"
#include "graph/ops/reduce.h"
#include "graph/ops/reshape.h"

namespace boxkiln::passes::counts {
namespace {

using Form = Size::Form;

constexpr std::int64_t kMostElements = 64;
constexpr std::size_t kMostSteps = 128;
/// Products with a count stay far from overflowing.
constexpr std::int64_t kLargestFactor = std::int64_t{1} << 30;

std::optional<Size> combine(Function function, Size a, Size b) {
  if (a.is_fixed()) std::swap(a, b);
  if (const auto added = b.terms(); function == Function::add && !a.is_fixed() && a.terms() && added) {
    a.others.insert(a.others.end(), added->begin(), added->end());
    if (!a.others.empty()) a.form = Form::sum;
    return a;
  }
  if (!b.is_fixed() || a.form != Form::plain) return {};
  if (function == Function::equal) {
    if (a.is_fixed()) return Size{a.factor == b.factor ? 1 : 0};
    if (b.factor < 0) return Size{0};
    if (b.factor == 0) return Size{a.factor, a.flags, Form::is_zero};
    return {};
  }
  if (function == Function::min) {
    if (a.is_fixed()) return Size{std::min(a.factor, b.factor)};
    if (b.factor > 0) return Size{a.factor, a.flags, Form::capped, b.factor};
    return {};
  }
  if (std::max(a.factor, b.factor) > kLargestFactor || std::min(a.factor, b.factor) < -kLargestFactor)
    return {};
  if (function == Function::add && (a.is_fixed() || b.factor == 0)) return Size{a.factor + b.factor, a.flags};
  if (function == Function::mul && (a.is_fixed() || b.factor > 0)) return Size{a.factor * b.factor, a.flags};
  return {};
}

/// Runs a movement on the elements' positions, to see where each goes. The other inputs are its settings.
std::optional<Sizes> moved(const Node& node, const std::vector<Sizes>& inputs) {
  std::vector<Size> all;
  std::vector<Tensor> arguments;
  for (const Sizes& input : inputs) {
    if (!arguments.empty() && node.as<Concat>() == nullptr) {
      if (!std::ranges::all_of(input.elements, &Size::is_fixed)) return {};
      arguments.push_back(input.at(0));
      continue;
    }
    Shape positions = first_integers(input.type.size());
    for (std::int64_t& position : positions) position += std::ssize(all);
    arguments.push_back(make_tensor(input.type.shape, positions));
    all.insert(all.end(), input.elements.begin(), input.elements.end());
  }
  const Tensor positions = with_subject(node.label(), [&] { return node.op->evaluate(arguments)[0]; });
  Sizes result{{inputs[0].type.element, positions.shape()}};
  for (const std::int64_t position : positions.values<std::int64_t>())
    result.elements.push_back(all[position]);
  return result;
}

std::optional<Sizes> converted(Sizes sizes, DataType to) {
  const bool widens = to == DataType::int64 || to == sizes.type.element;
  sizes.type.element = to;
  return widens ? std::optional(std::move(sizes)) : std::nullopt;
}

std::optional<Sizes> computed(const Pointwise& op, const std::vector<Sizes>& inputs) {
  if (op.function == Function::identity) return inputs[0];
  if (op.function == Function::cast) return converted(inputs[0], op.to);
  if (inputs.size() < 2 || inputs.back().type.element != DataType::int64) return {};
  Sizes result{{op.function == Function::equal ? DataType::boolean : DataType::int64}};
  for (const Sizes& input : inputs) result.type.shape = broadcast_shapes(result.type.shape, input.type.shape);
  const auto spread = [&](const Sizes& input) {
    std::vector<Size> elements;
    for_each_offset(broadcast_offsets(input.type.shape, result.type.shape),
                    [&](std::int64_t offset) { elements.push_back(input.elements[offset]); });
    return elements;
  };
  const std::array operands{spread(inputs[0]), spread(inputs[1]), spread(inputs.back())};
  for (std::size_t index = 0; index < operands[0].size(); ++index) {
    const Size& first = operands[0][index];
    const bool chooses = op.function == Function::where && first.is_fixed();
    const std::optional<Size> element = chooses ? operands[first.factor != 0 ? 1 : 2][index]
                                                : combine(op.function, first, operands[1][index]);
    if (!element) return {};
    result.elements.push_back(*element);
  }
  return result;
}

std::optional<Sizes> reduced(const Reduce& op, const std::vector<Sizes>& inputs) {
  const Sizes& list = inputs[0];
  const bool known = op.mode == Reduce::Mode::product || op.mode == Reduce::Mode::min;
  if (!known || op.empty_axes_is_noop || list.type.rank() != 1 || list.elements.empty()) return {};
  std::optional<Size> total = list.elements[0];
  for (std::size_t index = 1; total && index < list.elements.size(); ++index) {
    total =
        combine(op.mode == Reduce::Mode::min ? Function::min : Function::mul, *total, list.elements[index]);
  }
  if (!total) return {};
  return Sizes{{list.type.element, op.keep_dims ? Shape{1} : Shape{}}, {*total}};
}

class Tracer {
 public:
  explicit Tracer(const Rewriter& rewriter) : rewriter_(rewriter) {}

  std::optional<Sizes> value(ValueId value) {
    if (const auto found = seen_.find(value); found != seen_.end()) return found->second;
    if (value == kNoValue || seen_.size() > kMostSteps) return {};
    std::optional<Sizes>& result = seen_[value];
    const Node* source = rewriter_.producer(value);
    if (const Tensor tensor = rewriter_.constant(value)) {
      result = constant(tensor);
    } else if (source != nullptr && !rewriter_.has_types(std::array{value})) {
      result = node(*source);
    }
    return result;
  }

  std::optional<Sizes> node(const Node& node) {
    if (const auto* op = node.as<ShapeOf>()) return shape(*op, node.inputs[0]);
    constexpr std::string_view kMovements[] = {"Concat", "Gather",  "Reshape",
                                               "Slice",  "Squeeze", "Unsqueeze"};
    const bool moves = std::ranges::count(kMovements, node.op->kind()) > 0;
    if (!moves && node.as<Pointwise>() == nullptr && node.as<Reduce>() == nullptr) return {};
    std::vector<Sizes> inputs;
    for (auto input = node.inputs.begin(); input != node.inputs.end(); ++input) {
      if (std::count(input, node.inputs.end(), kNoValue) == node.inputs.end() - input) break;
      std::optional<Sizes> sizes = value(*input);
      if (!sizes || sizes->type.size() > kMostElements) return {};
      inputs.push_back(std::move(*sizes));
    }
    if (inputs.empty()) return {};
    if (moves) return moved(node, inputs);
    if (const auto* op = node.as<Reduce>()) return reduced(*op, inputs);
    return computed(*node.as<Pointwise>(), inputs);
  }

 private:
  static std::optional<Sizes> constant(const Tensor& tensor) {
    if (is_floating(tensor.type()) || tensor.size() > kMostElements) return {};
    Sizes sizes{type_of(tensor)};
    for (const std::int64_t number : to_integers(tensor)) sizes.elements.push_back({number});
    return sizes;
  }

  std::optional<Sizes> shape(const ShapeOf& op, ValueId data) {
    const std::optional<Rows> rows = rows_of(rewriter_, data);
    if (!rows) {
      const std::optional<Sizes> sizes = value(data);
      return sizes ? constant(op.sizes(sizes->type.shape)) : std::nullopt;
    }
    const Tensor axes = op.sizes(first_integers(std::ssize(rows->shape)));
    Sizes sizes{type_of(axes)};
    for (const std::int64_t axis : axes.values<std::int64_t>())
      sizes.elements.push_back(axis == rows->axis ? Size{1, rows->flags} : Size{rows->shape[axis]});
    return sizes;
  }

  const Rewriter& rewriter_;
  std::map<ValueId, std::optional<Sizes>> seen_;
};

}  // namespace

std::optional<std::vector<ValueId>> Size::terms() const {
  if (factor != (is_fixed() ? 0 : 1) || (form != Form::plain && form != Form::sum)) return {};
  std::vector<ValueId> all = others;
  if (!is_fixed()) all.insert(all.begin(), flags);
  return all;
}

Tensor Sizes::at(std::int64_t count) const {
  Shape numbers;
  for (const Size& size : elements) numbers.push_back(size.is_fixed() ? size.factor : size.factor * count);
  return convert(make_tensor(type.shape, numbers), type.element);
}

std::optional<Sizes> sizes_of(const Rewriter& rewriter, ValueId value) {
  return Tracer(rewriter).value(value);
}

std::optional<Size> size_of(const Rewriter& rewriter, ValueId value) {
  const std::optional<Sizes> sizes = sizes_of(rewriter, value);
  return sizes && sizes->elements.size() == 1 ? std::optional(sizes->elements[0]) : std::nullopt;
}

std::vector<ValueId> parts_of(const Rewriter& rewriter, ValueId flags) {
  const Node* joined = rewriter.producer<Concat>(flags);
  return joined != nullptr ? joined->inputs : std::vector{flags};
}

bool fold_sizes(Rewriter& rewriter, const Node& node) {
  const std::optional<Sizes> sizes = Tracer(rewriter).node(node);
  if (!sizes || !std::ranges::all_of(sizes->elements, &Size::is_fixed)) return false;
  return rewriter.replace(node, rewriter.add_constant(node.name, sizes->at(0)));
}

}  // namespace boxkiln::passes::counts
