#pragma once

#include <functional>

#include "recipe/tail.h"

namespace boxkiln {

/// One output of a network, with what lies between it and the last layers before it.
/// Exports that agree in names and shapes may differ there.
struct NetworkOutput {
  std::string name;
  ValueId value = kNoValue;
  DataType element = DataType::float32;
  Shape shape;    ///< Empty if it depends on the data.
  Shape outline;  ///< The shape, or else what the model declares, with -1 for a free size.
  bool has_layer = false;
  bool has_exp = false;
  bool has_squashing = false;  ///< A sigmoid or a softmax.
  bool has_product = false;
  bool has_distances = false;  ///< Something is subtracted from the points of a grid.
  bool has_selection = false;  ///< The network itself chooses among boxes or classes.

  /// Whether it is known to be neither probabilities nor decoded sizes.
  bool is_raw() const { return has_layer && !has_exp && !has_squashing; }
  /// These throw if it is known to be the other.
  void require_probabilities() const;
  void require_logits() const;
  /// Whether its name holds this lower-case word, in any case.
  bool mentions(std::string_view word) const;
  /// The sizes of an output of [batch, rows, columns], and 0 for any other.
  std::int64_t rows() const { return shape.size() == 3 ? shape[1] : 0; }
  std::int64_t columns() const { return shape.size() == 3 ? shape[2] : 0; }
};

/// Hands a typed network's outputs to a head by what they hold, whatever their order.
class NetworkOutputs {
 public:
  using Test = std::function<bool(const NetworkOutput&)>;

  explicit NetworkOutputs(const Graph& graph);

  const Graph& graph() const { return graph_; }
  /// Those not taken yet.
  const std::vector<NetworkOutput>& rest() const { return rest_; }
  /// The one output that passes the test, or of several the one with `hint` in its name.
  /// Throws, naming `role`, if there is no such one.
  NetworkOutput take(std::string_view role, const Test& test, std::string_view hint = {});
  std::vector<NetworkOutput> take_all(const Test& test);

 private:
  const Graph& graph_;
  std::vector<NetworkOutput> rest_;
};

/// "'boxes' (float32 1x300x4), ...", for messages.
std::string describe_outputs(const Graph& graph);

/// "'a'" or "'a', 'b'": the outputs of a network from which a head made this value.
std::string outputs_behind(const Graph& graph, ValueId value);

/// How many classes a network that selects its own detections chooses among; 0 if it does not show.
std::int64_t classes_selected_from(const Graph& graph);

/// The score threshold of the last suppression inside a network, if it is a constant.
std::optional<float> score_floor_of(const Graph& graph);

}  // namespace boxkiln
