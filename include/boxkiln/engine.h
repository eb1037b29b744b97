#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "boxkiln/precision.h"
#include "boxkiln/tensor.h"

namespace boxkiln {

/// Where and how an engine runs. None of this is stored in it.
struct LoadOptions {
  std::string device = "auto";  ///< "auto", "cpu", "cuda" or "cuda:N".
  int threads = 0;              ///< Of the host; 0 uses every core that the process may.
  /// Stored plans hold machine code. Ignore them in an engine that you would not trust as a program.
  bool ignore_plans = false;
  /// Hears what a user should know: the device chosen, planning again, a cache that cannot be written.
  /// Both callbacks are kept by the engine, and are called from whichever thread is planning.
  std::function<void(std::string_view message)> notice;
  std::function<void(std::string_view stage, int done, int total)> progress;
};

/// An input or output of the network.
struct TensorInfo {
  std::string name;
  DataType type = DataType::float32;
  /// The shape that the engine is tuned for, with -1 for a size that only a run will tell.
  Shape shape;
  /// The range that an input may take, with -1 where there is no upper bound. Empty for outputs.
  Shape min_shape;
  Shape max_shape;
};

/// Someone else's dense, row-major tensor in the engine's device memory, which on the CPU is any memory.
struct DeviceTensor {
  DataType type = DataType::float32;
  Shape shape;
  void* data = nullptr;
};

/// A cudaStream_t or CUstream of the engine's GPU; null is the default stream. The CPU ignores it.
using StreamHandle = void*;

class Buffers;
class EngineState;

/// A network, ready for one device. It is immutable: copies are cheap, and threads may share it.
class Engine {
 public:
  /// Opens an engine file. To start from a model, see build.h.
  static Engine load(const std::string& path, const LoadOptions& options = {});

  const std::vector<TensorInfo>& inputs() const;
  /// Works the shapes out on each call, since models often declare them wrongly.
  std::vector<TensorInfo> outputs() const;
  /// The same for other shapes of the inputs.
  std::vector<TensorInfo> outputs(std::span<const Shape> input_shapes) const;
  Precision precision() const;
  /// "cpu" or "cuda:N".
  const std::string& device() const;
  /// The stored recipe as JSON, or nothing.
  const std::string& recipe() const;

  /// For Boxkiln's own use.
  explicit Engine(std::shared_ptr<const EngineState> state) : state_(std::move(state)) {}
  const EngineState& state() const { return *state_; }

 private:
  std::shared_ptr<const EngineState> state_;
};

/// One caller's working memory for running an engine's bare network. Each thread needs its own.
/// Tensors are in the order of Engine::inputs and Engine::outputs. Calls run one after another, whatever
/// their streams. The first with a new set of shapes plans for them, and blocks.
class Context {
 public:
  explicit Context(const Engine& engine);
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  /// The results are the caller's to keep.
  std::vector<Tensor> run(std::span<const Tensor> inputs);
  /// `enqueue` and `wait`, on a stream of the context's own.
  void run(Buffers& buffers);

  // These return at once if the plan is one CUDA graph. On the CPU, or with host steps, they wait for the
  // stream and do the work. The memory must be left alone until the stream has finished with it.

  /// Copies the inputs to the device, runs the network, and copies the outputs back.
  void enqueue(Buffers& buffers, StreamHandle stream);
  /// Runs on the caller's own memory. Each output needs at least as many elements as its result, which is
  /// written densely from the start. Returns the results' shapes.
  std::vector<Shape> enqueue(std::span<const DeviceTensor> inputs, std::span<const DeviceTensor> outputs,
                             StreamHandle stream);

  /// Blocks until all that was enqueued is done. Throws if it met a fault, such as an index out of range.
  void wait();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace boxkiln
