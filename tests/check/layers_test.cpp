#include "check/layers.h"

#include <gtest/gtest.h>

#include "engine/engine_state.h"
#include "graph/interpreter.h"
#include "graph/ops/gather.h"
#include "graph/ops/selection.h"
#include "passes/rewriter.h"
#include "support/op_cases/table.h"

namespace boxkiln::testing {
namespace {

/// Both sides are the interpreter, and the engine's side goes wrong as a test says.
class LayerSearches : public ::testing::Test {
 protected:
  /// Nodes n0 to n39, of 400 bytes each.
  ValueId chain() {
    ValueId value = s.input({100});
    for (int index = 0; index < 40; ++index) value = sum(s, value, s.number(0.01F));
    return value;
  }

  static Node& node(Graph& graph, const std::string& name) {
    return *std::ranges::find(graph.nodes, name, &Node::name);
  }
  static void add_instead(Graph& graph, const std::string& name, const Tensor& tensor) {
    const ValueId constant = graph.add_constant("planted", tensor);
    node(graph, name).inputs[1] = constant;
  }

  LayerReport find(ValueId output, const std::function<void(Graph&)>& spoil) {
    s.graph.add_output(s.graph.values[output].name, output);
    std::map<std::string, ValueId> values;
    for (const Node& each : s.graph.nodes) {
      for (const ValueId value : each.outputs) {
        search.origins[s.graph.values[value].name] = {each.name, std::string(each.op->kind())};
        values[s.graph.values[value].name] = value;
      }
    }
    search.reference = [&](const std::vector<std::string>& names) {
      most_at_once = std::max(most_at_once, names.size());
      Graph graph = s.graph;
      graph.outputs.clear();
      for (const std::string& name : names) graph.add_output(name, values.at(name));
      return interpret(graph, s.inputs);
    };
    search.engine = [&](Graph graph) {
      spoil(graph);
      passes::remove_dead_code(graph);
      return interpret(graph, s.inputs);
    };
    return compare_layers(s.graph, shapes_of(s.inputs), search);
  }

  Sketch s;
  LayerSearch search;
  std::size_t most_at_once = 0;
};

TEST_F(LayerSearches, HoldOnlyAFewTensorsAtATime) {
  search.bytes_at_once = 2000;
  const LayerReport report =
      find(chain(), [](Graph& graph) { add_instead(graph, "n25", float_list({0.51F})); });
  ASSERT_TRUE(report.first);
  EXPECT_EQ(report.first->origin.node, "n25");
  EXPECT_NEAR(report.first->tensor.largest_error, 0.5, 1e-5);
  EXPECT_FALSE(report.only_when_fused);
  EXPECT_EQ(report.compared.size(), 26);
  EXPECT_EQ(most_at_once, 5);
}

void spoil_when_fused(Graph& graph) {
  const auto fused = std::ranges::find(graph.nodes, "n13", &Node::name);
  if (!graph.is_output(fused->inputs[0])) fused->op = std::make_shared<Pointwise>(Function::sub);
}

TEST_F(LayerSearches, FindAFaultThatReadingEveryTensorHides) {
  search.wrong_outputs = {"n39"};
  const LayerReport report = find(chain(), spoil_when_fused);
  ASSERT_TRUE(report.first);
  EXPECT_EQ(report.first->origin.node, "n13");
  EXPECT_TRUE(report.only_when_fused);
}

TEST_F(LayerSearches, DoNotBlameALaterBatchForAFusedFault) {
  search.bytes_at_once = 2000;
  const LayerReport report = find(chain(), spoil_when_fused);
  ASSERT_TRUE(report.first);
  EXPECT_EQ(report.first->origin.node, "n13");
  EXPECT_TRUE(report.only_when_fused);
}

TEST_F(LayerSearches, SeePastAnErrorThatANodeInherits) {
  const ValueId wide = sum(s, s.input(float_list({1000, 0})), s.number(0));
  const ValueId narrow = s.apply(Function::clip, {wide}, 0, 1);
  const LayerReport report = find(sum(s, narrow, s.number(0)), [](Graph& graph) {
    add_instead(graph, "n0", float_list({0.01F}));
    add_instead(graph, "n2", float_list({0.5F}));
  });
  ASSERT_EQ(report.drifting.size(), 1);
  EXPECT_EQ(report.drifting[0].origin.node, "n1");
  ASSERT_TRUE(report.first);
  EXPECT_EQ(report.first->origin.node, "n2");
}

TEST_F(LayerSearches, SeePastANearTie) {
  const ValueId scores = sum(s, s.input(float_list({1, 1, 0})), s.number(0));
  const ValueId best = s.graph.add_node("n1", std::make_shared<TopK>(), {scores, s.list({2})}, 2)[1];
  const ValueId rows = s.add(Gather(), {s.input({3, 4}), best});
  const LayerReport report = find(sum(s, rows, s.number(0)), [](Graph& graph) {
    add_instead(graph, "n0", float_list({0, 1e-6F, 0}));
    add_instead(graph, "n3", float_list({1}));
  });
  ASSERT_EQ(report.choices.size(), 1);
  EXPECT_EQ(report.choices[0].origin.op, "TopK");
  ASSERT_TRUE(report.first);
  EXPECT_EQ(report.first->origin.node, "n3");
}

}  // namespace
}  // namespace boxkiln::testing
