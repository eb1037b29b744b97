#pragma once

#include <gtest/gtest.h>

#include <set>

#include "backend/backend.h"
#include "graph/interpreter.h"
#include "graph/ops/detection.h"

namespace boxkiln::testing {

/// Interprets what it is given, checks the contract of `compile`, and plans through the store as a GPU does.
class FakeBackend final : public Backend {
 public:
  explicit FakeBackend(std::string plan_key = "fake 1") : plan_key_(std::move(plan_key)) {}

  DeviceInfo info() const override { return {"fake:0", "Fake card", plan_key_}; }
  bool supports(const Graph& /*graph*/, const Node& node) const override {
    return !declined.contains(node.op->kind());
  }

  std::shared_ptr<const Program> compile(const Graph& graph, const CompileOptions& options,
                                         PlanStore& store) const override {
    check_contract(graph);
    tuned.push_back(options.tune);
    const std::string key = "tactic for " + to_string(graph.shape(graph.outputs.at(0).value));
    const std::string tactic("machine\0code", 12);
    if (const std::optional<std::string> found = store.find(key); found != tactic) {
      EXPECT_EQ(found.value_or(kStaleTactic), kStaleTactic);
      ++plannings;
      store.put(key, tactic);
    }
    last_program = std::make_shared<Interpreted>(graph);
    return last_program;
  }

  /// An entry that this back end reads, but can no longer use.
  static constexpr const char* kStaleTactic = "from older libraries";

  std::set<std::string_view> declined;
  mutable std::vector<bool> tuned;  ///< One for each compilation.
  mutable int plannings = 0;
  mutable std::shared_ptr<const Program> last_program;

 private:
  static constexpr std::int64_t kDeviceAddress = 64;

  struct Interpreting final : Runner {
    explicit Interpreting(Graph whole) : graph(std::move(whole)) {}
    std::vector<Tensor> run(Tensors inputs) override { return interpret(graph, inputs); }
    void stage(std::span<Frame> frames) override { frames[0].address = kDeviceAddress; }
    std::vector<double> time(int repeats) override { return std::vector<double>(repeats, 1); }
    std::vector<double> profile(int /*repeats*/) override {
      return std::vector<double>(graph.nodes.size(), 1);
    }
    Graph graph;
  };

  struct Interpreted final : Program {
    explicit Interpreted(Graph whole) : graph(std::move(whole)) {}
    std::vector<StepInfo> steps() const override {
      std::vector<StepInfo> list;
      for (const Node& node : graph.nodes)
        list.push_back({node.name, std::string(node.op->kind()), "fake", "fp32"});
      return list;
    }
    std::size_t arena_bytes() const override { return 0; }
    std::unique_ptr<Runner> make_runner() const override { return std::make_unique<Interpreting>(graph); }
    Graph graph;
  };

  void check_contract(const Graph& graph) const {
    for (const Node& node : graph.nodes) EXPECT_TRUE(supports(graph, node)) << node.label();
    const Uses uses(graph);
    std::set<ValueId> listed;
    for (const Port& port : graph.outputs) {
      EXPECT_GE(uses.producer[port.value], 0) << port.name;
      EXPECT_TRUE(listed.insert(port.value).second) << port.name;
    }
  }

  std::string plan_key_;
};

}  // namespace boxkiln::testing
