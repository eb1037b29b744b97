#pragma once

#include <optional>
#include <string>

#include "graph/graph.h"

namespace boxkiln {

/// A value may differ by `relative` of itself plus an absolute part.
struct TensorTolerance {
  double relative = 1e-3;
  /// The absolute part, as a share of the tensor's largest magnitude, or of 1 if that is more.
  double of_largest = 2e-4;
  std::optional<double> absolute;  ///< Takes the place of `of_largest`.
  /// The share of TopK and NMS rows that may lack a partner with no explanation.
  double stray_rows = 0;
  /// For `compare_tensor`: at no more than this distance a tensor passes, whatever its single values do.
  double distance = 0;

  double absolute_part(double largest) const;
};

struct TensorComparison {
  std::string name;
  Shape shape;  ///< The reference's.
  bool passed = false;
  /// The reference holds no finite number but zero, so agreeing with it shows nothing.
  bool empty = false;
  /// The engine gave a NaN or an infinity where the reference has none.
  bool overflowed = false;
  double largest_error = 0;
  double largest_value = 0;  ///< The reference's largest finite magnitude.
  /// The largest error over what was allowed for it: up to 1 passes.
  double worst_share = 0;
  std::string note;  ///< Why it failed, or how rows were matched.
  /// The norm of the errors over that of the reference; empty if the shapes differ.
  std::optional<double> distance;
  bool follows_selection = false;  ///< It comes after a TopK or NMS.
  bool not_judged = false;         ///< It passes only because nothing can be said of it.
};

/// Compares each value with the one in the same place.
TensorComparison compare_tensor(const std::string& name, const Tensor& reference, const Tensor& engine,
                                const TensorTolerance& tolerance);

/// Compares the outputs of `graph`. Those that come after a TopK or NMS may have their rows in any order.
std::vector<TensorComparison> compare_outputs(const Graph& graph, std::int64_t batch, Tensors reference,
                                              Tensors engine, const TensorTolerance& tolerance);

}  // namespace boxkiln
