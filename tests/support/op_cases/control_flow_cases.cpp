#include "graph/ops/control_flow.h"
#include "support/op_cases/table.h"

namespace boxkiln::testing {
namespace {

ValueId truth(Sketch& s, bool value) {
  return s.constant(make_tensor<bool>({}, {value}));
}

ValueId port(Sketch& body, DataType element = DataType::float32) {
  const ValueId value = body.graph.add_value("port");
  body.graph.inputs.push_back({"port", value, element});
  return value;
}

/// The second branch suits no data with an odd number of elements.
ValueId relu_or_pairs(Sketch& s, ValueId condition, ValueId x) {
  Sketch first;
  first.output(relu(first, port(first)));
  Sketch second;
  second.output(second.reshape(port(second), {-1, 2}));
  If op;
  op.bodies = {first.graph, second.graph};
  return s.add(op, {condition, x});
}

/// Carries and collects tanh(x + step).
ValueId iterate(Sketch& s, ValueId rounds, ValueId x) {
  Sketch body;
  port(body, DataType::int64);
  body.graph.outputs.push_back({"going", port(body, DataType::boolean), DataType::boolean});
  const ValueId carried = port(body);
  const ValueId next = body.apply(Function::tanh, {sum(body, carried, port(body))});
  body.output(next);
  body.output(next);
  const auto op = std::make_shared<Loop>();
  op->bodies = {body.graph};
  op->carried = 1;
  return all_outputs(s, op, {rounds, truth(s, true), x, s.input({5})}, 2);
}

}  // namespace

void add_control_flow_cases(CaseTable& table) {
  table.prefix = "if";
  table.add("decided_by_a_constant", {3, 5},
            [](Sketch& s, ValueId x) { return relu_or_pairs(s, truth(s, true), x); });
  for (const Shape& shape : {Shape{3, 5}, Shape{3, 2}}) {
    table.add_on_host(
        shape[1] == 2 ? "with_branches_of_one_shape" : "with_a_branch_that_would_fail", [=](Sketch& s) {
          const ValueId chosen =
              relu_or_pairs(s, s.input(make_tensor<bool>({1}, {shape[1] != 2})), s.input(shape));
          return s.apply(Function::neg, {chosen});
        });
  }
  table.prefix = "loop";
  table.add("unrolled", {3, 5}, [](Sketch& s, ValueId x) { return iterate(s, s.list({4}), x); });
  table.add_on_host("too_long_to_unroll", [](Sketch& s) {
    return iterate(s, s.list({300}), s.input({3, 5}));
  });
  table.add_on_host("counted_by_an_input", [](Sketch& s) {
    return iterate(s, s.input(integer_list({4})), s.input({3, 5}));
  });
}

}  // namespace boxkiln::testing
