#include "base/convert.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/linear_quantization.h"
#include "graph/ops/quantize.h"
#include "passes/levels/rules.h"

namespace boxkiln::passes {
namespace {

class Lowering {
 public:
  Lowering(Rewriter& rewriter, const Node& node, const LinearScale& scale)
      : rewriter_(rewriter), node_(node), scale_(scale), data_(node.inputs[0]) {}

  ValueId quantize(DataType element) {
    const Levels levels{element, static_cast<int>(scale_.zeros[0])};
    if (is_plain()) return rewriter_.add(node_.name, Quantize(levels), {data_, list(scale_.steps)});
    const ValueId steps = apply(Function::round, {apply(Function::div, {data_, list(scale_.steps)})});
    const Pointwise saturate(Function::clip, static_cast<float>(levels.lowest()),
                             static_cast<float>(levels.highest()));
    const ValueId shifted = apply(Function::add, {steps, list(scale_.zeros)});
    return cast(rewriter_.add(node_.name, saturate, {shifted}), element);
  }

  ValueId dequantize() {
    if (is_plain() && is_eight_bit(rewriter_.type(data_).element))
      return rewriter_.add(node_.name, Dequantize(static_cast<int>(scale_.zeros[0])),
                           {data_, list(scale_.steps)});
    const ValueId steps = apply(Function::sub, {cast(data_, DataType::float32), list(scale_.zeros)});
    return apply(Function::mul, {steps, list(scale_.steps)});
  }

 private:
  /// Kernels have one zero point, and may multiply by a step's reciprocal.
  bool is_plain() const {
    return scale_.has_one_zero() &&
           std::ranges::all_of(scale_.steps, [](float step) { return step > 0 && std::isnormal(step); });
  }

  template <class T>
  ValueId list(const std::vector<T>& numbers) {
    const Tensor tensor = make_tensor(scale_.shape_for(rewriter_.shape(data_)), numbers);
    return rewriter_.add_constant(node_.name + "/scale", convert(tensor, DataType::float32));
  }

  ValueId apply(Function function, std::vector<ValueId> inputs) {
    return rewriter_.add(node_.name, Pointwise(function), std::move(inputs));
  }

  ValueId cast(ValueId value, DataType element) {
    Pointwise op(Function::cast);
    op.to = element;
    return rewriter_.add(node_.name, op, {value});
  }

  Rewriter& rewriter_;
  const Node& node_;
  const LinearScale& scale_;
  ValueId data_;
};

}  // namespace

bool lower_linear_quantization(Rewriter& rewriter, const Node& node) {
  if (const auto* op = node.as<QuantizeLinear>())
    return rewriter.replace(node, Lowering(rewriter, node, op->scale).quantize(op->element));
  const auto* op = node.as<DequantizeLinear>();
  return op != nullptr && !rewriter.constant(node.inputs[0]) &&
         rewriter.replace(node, Lowering(rewriter, node, op->scale).dequantize());
}

}  // namespace boxkiln::passes
