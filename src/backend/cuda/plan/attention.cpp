#include "backend/cuda/plan/attention.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "backend/cuda/plan/place.h"
#include "graph/operands.h"
#include "graph/ops/matmul.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalize.h"
#include "graph/ops/reshape.h"

namespace boxkiln::cuda {
namespace {

/// A thread keeps a quarter of two queries and two results in registers.
constexpr std::int64_t kMostChannels = 128;

Shape swap_last_two(Shape list) {
  std::swap(list.end()[-1], list.end()[-2]);
  return list;
}

class AttentionFuser {
 public:
  explicit AttentionFuser(Graph graph) : graph_(std::move(graph)), uses_(graph_), nodes_(graph_.nodes) {}

  Graph run() {
    std::map<const Node*, std::vector<Node>> replacements;
    for (const Node& node : nodes_) {
      graph_.nodes.clear();
      passed_.clear();
      if (node.as<MatMul>() == nullptr || !fuse(node)) continue;
      for (const Node* part : passed_) replacements[part] = {};
      replacements[&node] = graph_.nodes;
    }
    graph_.nodes.clear();
    for (const Node& node : nodes_) {
      const auto found = replacements.find(&node);
      for (const Node& kept : found == replacements.end() ? std::vector{node} : found->second)
        graph_.nodes.push_back(kept);
    }
    return std::move(graph_);
  }

 private:
  /// The node that makes a value, if it is a T and only one other node needs it.
  template <class T>
  const Node* sole_source(ValueId value) const {
    if (uses_.producer[value] < 0 || graph_.is_output(value)) return nullptr;
    const std::vector<int>& readers = uses_.consumers[value];
    const Node& node = nodes_[uses_.producer[value]];
    return node.as<T>() != nullptr && std::ranges::count(readers, readers[0]) == readers.size() ? &node
                                                                                                : nullptr;
  }

  /// The same, making it a part of the attention.
  template <class T>
  const Node* take(ValueId value) {
    const Node* node = sole_source<T>(value);
    if (node != nullptr) passed_.push_back(node);
    return node;
  }

  bool has_same_matrices(ValueId a, ValueId b) const {
    const Shape& first = graph_.shape(a);
    const Shape& second = graph_.shape(b);
    return first.size() >= 2 && second.size() >= 2 &&
           std::equal(first.end() - 2, first.end(), second.end() - 2) &&
           element_count(first) == element_count(second);
  }

  /// Exporters join and part the batch and the heads freely.
  ValueId before_reshapes(ValueId value) {
    for (const Node* node = sole_source<Reshape>(value);
         node != nullptr && has_same_matrices(value, node->inputs[0]); node = sole_source<Reshape>(value)) {
      passed_.push_back(node);
      value = node->inputs[0];
    }
    return value;
  }

  /// where(is_nan(x), 0, x), which PyTorch puts after the softmax.
  bool zeroes_nans(const Node& node) const {
    const std::vector<Elementwise::Instruction>& steps = node.as<Elementwise>()->instructions;
    if (node.inputs.size() != 2 || steps.size() != 2 || steps[0].function != Function::is_nan ||
        steps[1].function != Function::where)
      return false;
    const int x = steps[0].registers[0];
    const Tensor* zero = graph_.constant(node.inputs[1 - x]);
    return steps[1].registers == std::array{2, 1 - x, x} && zero != nullptr && zero->size() == 1 &&
           to_floats(*zero)[0] == 0 && graph_.shape(node.inputs[x]) == graph_.shape(node.outputs[0]);
  }

  /// Goes from the softmax's input to the first product, and adds what it finds to `op` and `inputs`.
  const Node* take_scores(ValueId logits, Attention& op, std::vector<ValueId>& operands) {
    logits = before_reshapes(logits);
    op.logits_shape = graph_.shape(logits);
    const Node* chain = take<Elementwise>(logits);
    if (chain == nullptr) return take<MatMul>(logits);
    for (int index = 0; index < chain->inputs.size(); ++index) {
      const ValueId scores = chain->inputs[index];
      const std::size_t parts = passed_.size();
      if (!has_same_matrices(scores, logits) || std::ranges::count(chain->inputs, scores) > 1) continue;
      if (const Node* product = take<MatMul>(before_reshapes(scores))) {
        op.logits = *chain->as<Elementwise>();
        op.scores_at = index;
        operands = chain->inputs;
        operands.erase(operands.begin() + index);
        return product;
      }
      passed_.resize(parts);
    }
    return nullptr;
  }

  Transpose turning(ValueId value) const {
    Transpose op;
    op.permutation = swap_last_two(first_integers(graph_.type(value).rank()));
    return op;
  }

  bool fuse(const Node& last) {
    // Channels-first code writes values x shares^T.
    const Node* turn = take<Transpose>(last.inputs[1]);
    const bool turned = turn != nullptr &&
                        turn->as<Transpose>()->permutation == turning(last.inputs[1]).permutation &&
                        (sole_source<Softmax>(turn->inputs[0]) != nullptr);
    if (!turned) passed_.clear();
    const ValueId shares = turned ? turn->inputs[0] : last.inputs[0];
    const ValueId values = last.inputs[turned ? 0 : 1];
    Attention op;
    ValueId source = before_reshapes(shares);
    if (const Node* guard = sole_source<Elementwise>(source); guard != nullptr && zeroes_nans(*guard)) {
      passed_.push_back(guard);
      op.zeroes_blank_rows = true;
      source = guard->inputs[guard->as<Elementwise>()->instructions[0].registers[0]];
    }
    const Node* softmax = take<Softmax>(source);
    const int rank = graph_.type(source).rank();
    if (softmax == nullptr || softmax->as<Softmax>()->log ||
        normalize_axis(softmax->as<Softmax>()->axis, rank) != rank - 1)
      return false;
    std::vector<ValueId> operands;
    const Node* first = take_scores(softmax->inputs[0], op, operands);
    if (first == nullptr || values == shares) return false;
    op.scores_shape = graph_.shape(first->outputs[0]);
    op.output_shape = turned ? swap_last_two(graph_.shape(last.outputs[0])) : graph_.shape(last.outputs[0]);
    const auto fits = [](std::int64_t channels) {
      return channels > 0 && channels <= kMostChannels && channels % kChannelPack == 0;
    };
    if (!fits(graph_.shape(first->inputs[0]).back()) || !fits(op.output_shape.back()) ||
        element_count(op.scores_shape) == 0 ||
        element_count(op.output_shape) / op.output_shape.back() !=
            element_count(op.scores_shape) / op.scores_shape.back()) {
      return false;
    }
    operands.insert(operands.begin(), {first->inputs[0], first->inputs[1],
                                       turned ? graph_.add(last.name, turning(values), {values}) : values});
    const ValueId result = graph_.add(softmax->name, std::move(op), operands);
    if (turned) graph_.add(last.name, turning(result), {result});
    graph_.nodes.back().outputs = last.outputs;
    return true;
  }

  Graph graph_;
  Uses uses_;
  std::vector<Node> nodes_;
  std::vector<const Node*> passed_;
};

}  // namespace

Inferred Attention::infer(Operands /*inputs*/) const {
  return one_output(DataType::float32, output_shape);
}

std::vector<Tensor> Attention::evaluate(Tensors inputs) const {
  Tensor scores = MatMul().evaluate(inputs.first(2))[0].reshaped(logits_shape);
  if (!logits.instructions.empty()) {
    std::vector<Tensor> operands(inputs.begin() + kOperands, inputs.end());
    operands.insert(operands.begin() + scores_at, scores);
    scores = logits.evaluate(operands)[0];
  }
  Shape shares_shape = output_shape;
  shares_shape.back() = scores_shape.back();
  Tensor shares = Softmax().evaluate({&scores, 1})[0].reshaped(shares_shape);
  if (zeroes_blank_rows)
    std::ranges::replace_if(
        shares.values<float>(), [](float x) { return std::isnan(x); }, 0.0F);
  return MatMul().evaluate(std::vector{shares, inputs[kValues]});
}

Graph fuse_attention(Graph graph) {
  return AttentionFuser(std::move(graph)).run();
}

}  // namespace boxkiln::cuda
