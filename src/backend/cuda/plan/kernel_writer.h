#pragma once

#include <map>
#include <set>

#include "backend/cuda/plan/placement.h"
#include "backend/cuda/plan/source_text.h"

namespace boxkiln::cuda {

/// `width` neighbours along `axis`, starting at a multiple of `width`, which divides the axis.
struct Lanes {
  int axis = -1;
  int width = 1;

  bool along(int other) const { return width > 1 && axis == other; }
};

/// Writes one generated kernel. Each value that it reads becomes a function from an index to a Pack, which
/// loads the value or computes it from other such functions. Equal work gives equal source.
class KernelWriter {
 public:
  explicit KernelWriter(Placement& placement) : placement_(placement) {}

  Placement& placement() const { return placement_; }
  const Graph& graph() const { return placement_.graph(); }

  /// An expression for the Pack at that index.
  std::string read(ValueId value, const Index& index, Lanes lanes = {});
  /// The same, with an index into a shape that the value broadcasts to. The Pack may have one lane.
  std::string read_broadcast(ValueId value, const Index& index, Lanes lanes = {});
  /// An expression that stores a Pack.
  std::string write(const Place& place, const Index& index, Lanes lanes, const std::string& pack);
  /// An expression for one element of a new constant list.
  std::string look_up(const Tensor& table, const std::string& position);
  std::string pointer(const Place& place, bool written);
  /// The position of that pointer among the step's arguments.
  int argument(const Place& place, bool written);
  void include(const std::string& header) { headers_.insert(header); }
  void declare(const std::string& source) { functions_ += source; }

  /// The step that runs `body`, named after the node and whatever was fused into it.
  Step finish(const std::string& name, std::string_view op, Kernel launch, const std::string& body);

 private:
  std::string function_body(ValueId value, Lanes lanes);

  Placement& placement_;
  std::vector<Argument> arguments_;
  std::set<std::string> headers_{"functions.cuh"};
  std::map<std::tuple<ValueId, int, int>, std::string> names_;
  std::string functions_;
  std::vector<std::string> fused_;
  std::int64_t bytes_ = 0;  ///< Of the places behind the arguments.
  bool has_half_ = false;
};

}  // namespace boxkiln::cuda
