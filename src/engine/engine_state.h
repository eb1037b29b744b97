#pragma once

#include <memory>
#include <span>
#include <string>

#include "backend/backend.h"
#include "boxkiln/engine.h"

namespace boxkiln {

struct EngineContents;

/// What an Engine is: the contents of its file, joined to a device. Thread-safe.
/// Nothing is compiled until it is asked for, so a detector never pays for the bare network.
class EngineState {
 public:
  enum class Origin {
    model,        ///< Planning is expected.
    engine_file,  ///< Having to plan is worth a notice.
  };

  /// `name` stands for the engine in messages.
  EngineState(std::string name, Origin origin, EngineContents contents,
              std::shared_ptr<const Backend> backend, LoadOptions options);
  EngineState(const EngineState&) = delete;
  EngineState& operator=(const EngineState&) = delete;
  ~EngineState();

  const std::string& name() const;
  const EngineContents& contents() const;
  /// As imported, before any pass.
  const Graph& graph() const;
  const Backend& backend() const;
  const DeviceInfo& device() const;
  const std::vector<TensorInfo>& inputs() const;
  /// The engine's, except that a CPU runs tf32 and fp16 in fp32.
  Precision running_precision() const;
  void notify(std::string_view message) const;

  /// Whether the device stores plans, and the engine has none that fits it.
  bool lacks_plan() const;
  /// How many pictures the tuned shapes hold.
  std::int64_t batch() const;
  /// How many these shapes of the inputs hold.
  std::int64_t batch_of(std::span<const Shape> shapes) const;
  /// The inputs that bring a part for each image; none unless the engine re-batches a model for one image.
  const std::vector<std::size_t>& rebatched_inputs() const;
  /// The graph that computes the network for these shapes: the imported one, re-batched if need be.
  Graph graph_for(std::span<const Shape> shapes) const;
  /// Empty if some input has a size that was left free.
  std::optional<std::vector<Shape>> tuned_shapes() const;
  /// Throws, giving the range, unless the network's inputs may take these shapes.
  void check_shapes(std::span<const Shape> shapes) const;
  /// Whether the network's inputs have the shapes that the engine is tuned for.
  bool is_tuned_for(std::span<const Shape> shapes) const;

  /// Compiles a graph made around the network, with the engine's device, options and plans.
  /// `tune` should be `is_tuned_for` the shapes that reach the network.
  std::shared_ptr<const Program> compile(const Graph& graph, std::span<const Shape> input_shapes,
                                         bool tune) const;
  /// The bare network for these shapes, from a bounded cache.
  std::shared_ptr<const Program> network(std::span<const Shape> shapes) const;

  /// The contents, with a plan for this device made of all that compiling has used so far.
  EngineContents contents_with_plan() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

std::vector<Shape> shapes_of(Tensors tensors);
std::vector<std::string> names_of(const std::vector<Port>& ports);

}  // namespace boxkiln
