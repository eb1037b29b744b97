#pragma once

#include "backend/cuda/plan/placement.h"

namespace boxkiln::cuda {

/// Walks a graph and adds the steps that compute it. An expression gets a step of its own only when it has
/// to be in memory, or when computing it again wherever it is read would cost more.
class Planner {
 public:
  Planner(const Graph& graph, const Target& target, Precision precision, const KeptTensors& kept, Plan& plan);
  void run();

  const Graph& graph() const { return placement_.graph(); }
  Placement& placement() { return placement_; }
  const Target& target() const { return target_; }
  Precision precision() const { return precision_; }

  void add(Step step) { plan_.steps.push_back(std::move(step)); }
  /// For a value that is about to be read several times: writes it out unless that is cheap as it stands.
  void prepare_rereading(ValueId value);
  /// The value as a layer's rows, copied there unless it is already so with one of these element types.
  Place as_rows(ValueId value, int axis, const std::vector<DataType>& elements);

 private:
  void plan_node(const Node& node);
  void plan_expression(const Node& node);
  /// Whether each element is read once, on its way into a Reduce, as the samples of deformable attention are.
  bool is_only_summed(ValueId value) const;
  void join_in_place(const Node& node);
  void copy(ValueId value, const Place& to);
  void write_out(ValueId value);
  /// Roughly the operations that reading one element takes.
  int cost(ValueId value);

  Plan& plan_;
  Target target_;
  Precision precision_;
  Placement placement_;
  std::vector<std::pair<ValueId, Place>> row_copies_;
};

}  // namespace boxkiln::cuda
