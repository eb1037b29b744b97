#include "graph/ops/attention.h"

#include <cmath>

#include "graph/operands.h"
#include "graph/ops/gather.h"
#include "graph/ops/matmul.h"
#include "graph/ops/movement.h"

namespace boxkiln {
namespace {

void expect_heads(const TensorType& type, std::int64_t heads, std::string_view what) {
  expect_element(type, DataType::float32, what);
  expect_rank(type, 3, 4, what);
  if (type.size() == 0)
    fail_unsupported("the {} must not be empty, as shape {} is", what, to_string(type.shape));
  if (type.rank() == 3 && (heads < 1 || type.shape[2] % heads != 0))
    fail_input("{} of shape {} cannot form {} heads", what, to_string(type.shape), heads);
}

/// As [B, heads, length, depth].
ValueId split_heads(NodeWriter& nodes, ValueId value, std::int64_t heads) {
  if (nodes.shape(value).size() == 4) return value;
  return nodes.transpose(nodes.reshape(value, {0, 0, heads, -1}), {0, 2, 1, 3});
}

ValueId join_heads_like(NodeWriter& nodes, ValueId value, ValueId original) {
  if (nodes.shape(original).size() == 4) return value;
  return nodes.reshape(nodes.transpose(value, {0, 2, 1, 3}), {0, 0, -1});
}

/// Neighbouring heads of the queries share one of the keys.
ValueId repeat_heads(NodeWriter& nodes, ValueId value, std::int64_t heads) {
  const Shape shape = nodes.shape(value);
  if (shape[1] == heads) return value;
  if (heads % shape[1] != 0) fail_input("{} heads of queries cannot share {} of keys", heads, shape[1]);
  const ValueId copies = nodes.expand(nodes.reshape(value, {0, 0, 1, -1}), {heads / shape[1], 1});
  return nodes.reshape(copies, {shape[0], heads, shape[2], shape[3]});
}

ValueId as_addend(NodeWriter& nodes, ValueId counts) {
  return nodes.where(counts, nodes.scalar(0), nodes.scalar(-INFINITY));
}

/// Keys beyond the mask's end do not count.
ValueId padded_mask(NodeWriter& nodes, ValueId mask, std::int64_t keys) {
  if (nodes.element(mask) == DataType::boolean) mask = as_addend(nodes, mask);
  if (nodes.shape(mask).empty() || nodes.width(mask) >= keys) return mask;
  return nodes.node(Pad(), {mask, nodes.integers({0, keys - nodes.width(mask)}), nodes.scalar(-INFINITY),
                            nodes.integers({-1})});
}

ValueId masked(NodeWriter& nodes, const Attention& op, ValueId scores, std::span<const ValueId> inputs) {
  const Shape shape = nodes.shape(scores);
  std::vector<ValueId> addends;
  const auto keep_keys_before = [&](ValueId ends) {
    addends.push_back(
        as_addend(nodes, nodes.apply(Function::less, {nodes.integers(first_integers(shape[3])), ends})));
  };
  if (inputs[Attention::kMask] != kNoValue)
    addends.push_back(padded_mask(nodes, inputs[Attention::kMask], shape[3]));
  if (op.causal) {
    const ValueId past = inputs[Attention::kPastKeys];
    const ValueId rows = nodes.reshape(nodes.integers(first_integers(shape[2])), {-1, 1});
    keep_keys_before(nodes.add(rows, nodes.integer(1 + (past == kNoValue ? 0 : nodes.shape(past)[2]))));
  }
  if (inputs[Attention::kKeyCounts] != kNoValue)
    keep_keys_before(nodes.reshape(inputs[Attention::kKeyCounts], {-1, 1, 1, 1}));
  if (addends.empty()) return scores;
  ValueId sum = addends[0];
  for (const ValueId addend : std::span(addends).subspan(1)) sum = nodes.add(sum, addend);
  expect_broadcast_to(nodes.shape(sum), shape, "mask");
  return nodes.add(scores, sum);
}

}  // namespace

void Attention::fields(FieldVisitor& visit) {
  visit("query_heads", query_heads);
  visit("key_heads", key_heads);
  visit("has_scale", has_scale);
  visit("scale", scale);
  visit("cap", cap);
  visit("causal", causal);
  visit("scores", scores);
}

std::vector<DataType> Attention::output_elements() const {
  return std::vector(4, DataType::float32);
}

void Attention::check(Operands inputs) const {
  expect_inputs(inputs, 3, 7);
  expect_enum(scores, Stage::softmax, "stage of the scores");
  expect_heads(*inputs[kQueries].type, query_heads, "queries");
  expect_heads(*inputs[kKeys].type, key_heads, "keys");
  expect_heads(*inputs[kValues].type, key_heads, "values");
  if (is_given(inputs, kPastKeys) != is_given(inputs, kPastValues))
    fail_input("it needs both past keys and past values, or neither");
  if (causal && is_given(inputs, kKeyCounts))
    fail_unsupported("a causal mask over keys of several lengths is not supported");
}

std::vector<ValueId> Attention::expand(NodeWriter& nodes, std::span<const ValueId> given) const {
  std::vector inputs(given.begin(), given.end());
  inputs.resize(kKeyCounts + 1, kNoValue);
  const auto after_past = [&](Input past, Input present) {
    const ValueId heads = split_heads(nodes, inputs[present], key_heads);
    return inputs[past] == kNoValue ? heads : nodes.concat({inputs[past], heads}, 2);
  };
  const ValueId queries = split_heads(nodes, inputs[kQueries], query_heads);
  const ValueId keys = after_past(kPastKeys, kKeys);
  const ValueId values = after_past(kPastValues, kValues);
  const std::int64_t heads = nodes.shape(queries)[1];

  const float factor = has_scale ? scale : 1 / std::sqrt(static_cast<float>(nodes.width(queries)));
  const ValueId scaled = nodes.mul(queries, nodes.scalar(factor));
  const ValueId product =
      nodes.node(MatMul(), {scaled, nodes.transpose(repeat_heads(nodes, keys, heads), {0, 1, 3, 2})});
  const ValueId capped =
      cap > 0 ? nodes.mul(nodes.apply(Function::tanh, {nodes.mul(product, nodes.scalar(1 / cap))}),
                          nodes.scalar(cap))
              : product;
  const ValueId biased = masked(nodes, *this, capped, inputs);
  const ValueId weights = nodes.softmax(biased);
  const ValueId result = nodes.node(MatMul(), {weights, repeat_heads(nodes, values, heads)});
  const std::array stages{product, capped, biased, weights};
  return {join_heads_like(nodes, result, inputs[kQueries]), keys, values, stages[static_cast<int>(scores)]};
}

void RotaryEmbedding::fields(FieldVisitor& visit) {
  visit("heads", heads);
  visit("features", features);
  visit("interleaved", interleaved);
}

std::vector<DataType> RotaryEmbedding::output_elements() const {
  return {DataType::float32};
}

void RotaryEmbedding::check(Operands inputs) const {
  expect_inputs(inputs, 3, 4);
  expect_heads(*inputs[0].type, heads, "data");
  const int rank = is_given(inputs, 3) ? 2 : 3;
  expect_rank(*inputs[1].type, rank, rank, "cosines");
  expect_rank(*inputs[2].type, rank, rank, "sines");
  if (is_given(inputs, 3)) expect_rank(*inputs[3].type, 2, 2, "positions");
}

std::vector<ValueId> RotaryEmbedding::expand(NodeWriter& nodes, std::span<const ValueId> inputs) const {
  const ValueId data = split_heads(nodes, inputs[0], heads);
  const std::int64_t depth = nodes.width(data);
  const std::int64_t turned = features == 0 ? depth : features;
  if (turned < 2 || turned > depth || turned % 2 != 0)
    fail_input("it cannot turn {} of {} features in pairs", turned, depth);
  const std::int64_t pairs = turned / 2;
  const std::int64_t pair_axis = interleaved ? 4 : 3;
  const auto shaped = [&](std::int64_t members) {
    return interleaved ? Shape{0, 0, 0, pairs, members} : Shape{0, 0, 0, members, pairs};
  };
  const auto for_each_head = [&](ValueId table) {
    if (nodes.width(table) != pairs) fail_input("it has {} angles for {} pairs", nodes.width(table), pairs);
    if (inputs.size() > 3 && inputs[3] != kNoValue) table = nodes.node(Gather(), {table, inputs[3]});
    return nodes.reshape(nodes.reshape(table, {0, 1, -1, pairs}), shaped(1));
  };
  const ValueId cosines = for_each_head(inputs[1]);
  const ValueId sines = for_each_head(inputs[2]);
  const ValueId paired = nodes.reshape(nodes.columns(data, 0, turned), shaped(2));
  const ValueId x = nodes.slice(paired, pair_axis, 0, 1);
  const ValueId y = nodes.slice(paired, pair_axis, 1, 2);
  const ValueId rotated = nodes.concat({nodes.sub(nodes.mul(x, cosines), nodes.mul(y, sines)),
                                        nodes.add(nodes.mul(x, sines), nodes.mul(y, cosines))},
                                       pair_axis);
  std::vector parts{nodes.reshape(rotated, {0, 0, 0, turned})};
  if (turned < depth) parts.push_back(nodes.columns(data, turned, depth));
  return {join_heads_like(nodes, nodes.concat(parts, 3), inputs[0])};
}

}  // namespace boxkiln
