#include "graph/ops/attention.h"
#include "support/op_cases/table.h"

namespace boxkiln::testing {

void add_attention_operator_cases(CaseTable& table) {
  table.prefix = "attention_operator";
  table.add("of_merged_heads", {2, 9, 32}, [](Sketch& s, ValueId queries) {
    Attention op;
    op.query_heads = 4;
    op.key_heads = 2;
    return s.add(op, {queries, s.input({2, 11, 16}), s.input({2, 11, 12}), s.input({9, 11})});
  });
  table.add("causal_with_a_past", {2, 3, 5, 8}, [](Sketch& s, ValueId queries) {
    const auto op = std::make_shared<Attention>();
    op->causal = true;
    op->cap = 2;
    op->scores = Attention::Stage::softmax;
    const Shape past{2, 3, 4, 8};
    return all_outputs(
        s, op,
        {queries, s.input({2, 3, 5, 8}), s.input({2, 3, 5, 8}), kNoValue, s.input(past), s.input(past)}, 4);
  });
  for (const bool interleaved : {false, true}) {
    table.add(interleaved ? "rotary_interleaved" : "rotary", {2, 5, 24}, [=](Sketch& s, ValueId x) {
      RotaryEmbedding op;
      op.heads = 3;
      op.features = 6;
      op.interleaved = interleaved;
      return s.add(op, {x, s.weights({7, 3}), s.weights({7, 3}),
                        s.input(whole_numbers(DataType::int64, {2, 5}, 0, 6))});
    });
  }
}

}  // namespace boxkiln::testing
