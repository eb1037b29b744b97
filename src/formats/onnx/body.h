#pragma once

#include "formats/onnx/node_reader.h"

namespace boxkiln::onnx {

/// Takes the nodes and values that are added while it lives, to make a graph for an If or a Loop of them.
class Body {
 public:
  explicit Body(Draft& draft);
  Body(const Body&) = delete;
  Body& operator=(const Body&) = delete;
  ~Body();

  ValueId add_input(DataType element);
  /// Adds to `captured` the earlier values that the nodes read. Each one in it gets a port, after the inputs.
  Graph finish(const Values& outputs, Values& captured);

 private:
  Draft& draft_;
  ValueId first_value_;
  std::vector<Node> outer_nodes_;
  Values inputs_;
};

/// Given the round's number, whether to go on and the carried values, it gives whether to go on, the next
/// carried values and any to collect.
using LoopStep = std::function<Values(const Values& arguments)>;

/// Adds a Loop. `shapes` has those declared for the last of the collected values.
Values add_loop(NodeReader& node, ValueId rounds, ValueId going, const Values& carried, const LoopStep& step,
                const std::vector<std::optional<Shape>>& shapes = {});

/// Changes the values `rounds` times.
Values repeat(NodeReader& node, ValueId rounds, const Values& start,
              const std::function<Values(ValueId round, const Values& carried)>& change);

}  // namespace boxkiln::onnx
