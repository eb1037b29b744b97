#include <gtest/gtest.h>

#include <random>

#include "graph/interpreter.h"
#include "graph/ops/gather.h"
#include "graph/ops/movement.h"
#include "support/op_cases/levels.h"

namespace boxkiln::testing {
namespace {

using enum DataType;

/// Roundings, layers and moves in any order. Every tensor is 1x4x4x4, so any may meet any other.
class RandomGraph {
 public:
  explicit RandomGraph(int seed) : random_(seed) {
    values_.push_back(rounded(s, s.input({1, 4, 4, 4}, 2), kSigned));
    for (int count = 0; count < 10; ++count) {
      const ValueId value = below(2) == 0 ? moved(recent()) : computed(recent());
      values_.push_back(below(3) == 0 ? value : rounded(s, value, rounding()));
    }
    s.output(values_.back());
    s.output(below(2) == 0 ? any() : quantize(s, any(), rounding()));
  }

  Sketch s;

 private:
  int below(std::size_t count) { return static_cast<int>(random_() % count); }
  ValueId any() { return values_[below(values_.size())]; }
  ValueId recent() { return below(4) == 0 ? any() : values_.back(); }

  Rounding rounding() {
    const Rounding all[] = {kSigned,
                            kSigned,
                            kAfterRelu,
                            kAsymmetric,
                            {{int8, INT8_MIN}},
                            {{uint8, 128}},
                            {{}, {1.0F / 16, 1.0F / 64, 1.0F / 32, 1.0F / 64}}};
    return all[below(std::size(all))];
  }

  ValueId moved(ValueId x) {
    const std::int64_t axis = 1 + below(3);
    switch (below(8)) {
      case 0:
        return pool(s, x, Pool::Mode::max, square_window(3));
      case 1:
        return s.transpose(x, {0, 3, 1, 2});
      case 2:
        return s.reshape(s.transpose(s.reshape(x, {2, 2, 8, 2}), {1, 0, 3, 2}), {1, 4, 4, 4});
      case 3: {
        const ValueId head = s.slice(x, axis, 1, 4);
        return s.concat({head, s.slice(any(), axis, 0, 1)}, axis);
      }
      case 4:
        return s.slice(s.concat({x, any()}, axis), axis, 7, 0, -2);
      case 5:
        return s.add(along<Gather>(axis), {x, s.list({3, 0, -1, 1})});
      case 6: {
        Shape amounts(8);
        amounts[axis] = 1;
        amounts[4 + axis] = -1;
        return s.add(Pad(), {x, s.list(amounts), s.number(below(4) == 0 ? 1 : 0)});
      }
      default:
        return upsample(s, pool(s, x, Pool::Mode::max, square_window(2, 2)));
    }
  }

  ValueId computed(ValueId x) {
    switch (below(8)) {
      case 0:
        return relu(s, x);
      case 1:
        return s.apply(Function::clip, {x}, -19.0F / 256, 1);
      case 2:
        return sum(s, x, any());
      case 3:
        return sum(s, rounded(s, layer(x), rounding()), any());
      case 4:
        return relu(s, layer(x));
      default:
        return layer(x);
    }
  }

  /// Its data is coarse, so that its sums are exact whether or not it takes levels.
  ValueId layer(ValueId x) {
    if (is_fine(x)) x = rounded(s, x, rounding());
    if (below(4) == 0) return quantized_linear(s, x, 4);
    if (below(4) == 0) return s.add(Conv(), {x, quantized_weights(s, {4, 4, 1, 1}, 0, uint8, {3, 200})});
    return quantized_conv(s, x, 4, 3);
  }

  bool is_fine(ValueId value) const {
    const int producer = Uses(s.graph).producer[value];
    if (producer < 0) return false;
    const Node& node = s.graph.nodes[producer];
    if (node.op->kind() == "DequantizeLinear") return false;
    return node.as<Conv>() || node.op->kind() == "MatMul" ||
           std::ranges::any_of(node.inputs, [&](ValueId input) { return is_fine(input); });
  }

  std::mt19937 random_;
  std::vector<ValueId> values_;
};

TEST(RandomLevels, KeepTheirResultsThroughThePasses) {
  for (int seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Sketch sketch = RandomGraph(seed).s;
    sketch.expect_results(interpret(sketch.optimized(), sketch.inputs));
  }
}

}  // namespace
}  // namespace boxkiln::testing
