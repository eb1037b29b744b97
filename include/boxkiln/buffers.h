#pragma once

#include <memory>

#include "boxkiln/engine.h"

namespace boxkiln {

/// Pinned host memory and device memory for each of an engine's inputs and outputs; on the CPU the two are
/// one. Indices follow Engine::inputs and Engine::outputs. Not thread-safe.
class Buffers {
 public:
  /// For the shapes that the engine is tuned for, and so for its largest batch.
  explicit Buffers(const Engine& engine);
  Buffers(const Engine& engine, std::span<const Shape> input_shapes);
  Buffers(Buffers&&) noexcept;
  Buffers& operator=(Buffers&&) noexcept;
  ~Buffers();

  /// Sets the shapes of the next calls. A tensor keeps its memory and contents unless it outgrows them.
  void set_shapes(std::span<const Shape> input_shapes);
  /// The same, changing only the first axis of each input that may vary there.
  void set_batch(std::int64_t batch);

  /// The host memory itself, in the current shape. An output whose size depends on the data is empty until
  /// a call has filled it.
  Tensor input(std::size_t index) const;
  Tensor output(std::size_t index) const;
  const std::vector<DeviceTensor>& device_inputs() const;
  const std::vector<DeviceTensor>& device_outputs() const;

 private:
  friend class Context;
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace boxkiln
