#pragma once

#include <algorithm>

#include "backend/backend.h"
#include "backend/cuda/plan/place.h"
#include "graph/ops/epilogue.h"
#include "graph/ops/window.h"

// A plan says what to launch on which memory. Making one needs a description of the GPU, not the GPU.
namespace boxkiln::cuda {

struct Target {
  int architecture = 90;  ///< Compute capability times ten.
  int multiprocessors = 132;
  int shared_bytes = 227 * 1024;  ///< The most that one block may have.

  /// The most for each of so many blocks on one multiprocessor. The driver keeps 1 KiB for every block.
  int shared_bytes_each(int blocks) const { return (shared_bytes + 1024) / blocks - 1024; }
  /// Those that clusters of this size can fill. They come in groups of 16 or 18, which no cluster may span.
  int multiprocessors_for(int cluster_blocks) const {
    return cluster_blocks <= 2 ? multiprocessors : std::max(multiprocessors * 10 / 11, 1);
  }
  /// Clusters, and kernels that start before their predecessor ends.
  bool has_hopper_launches() const { return architecture >= 90; }
  bool has_wgmma() const { return architecture == 90; }
};

enum class Space {
  constant,  ///< Shared by all runners.
  arena,
  input,
  output,  ///< Copied to the host in one piece after a run.
  mapped,  ///< Host memory that kernels write directly, so that only what they write travels.
};
inline constexpr int kSpaces = 5;

struct Buffer {
  Space space = Space::arena;
  DataType element = DataType::float32;
  std::size_t bytes = 0;
  Tensor contents;  ///< Of a constant.
};

/// A pointer that a step receives.
struct Argument {
  int buffer = -1;
  std::size_t offset = 0;
  bool written = false;

  bool operator==(const Argument&) const = default;
};

/// One of a step's arguments as a tensor for Hopper's copy engine. It has four axes, innermost first.
struct TensorMap {
  int argument = 0;
  DataType element = DataType::float16;  ///< Or an 8-bit one.
  Shape extents;
  std::int64_t pitch = 0;  ///< Of the second axis; the others are dense.
  Shape box;               ///< What one copy covers. The length of its rows chooses the swizzle.
  Shape steps{1, 1, 1, 1};
  /// If present, a copy takes one tap of `box[1]` windows. These are the x and y of the first window's
  /// corner, then those of the last one's, counted from the tensor's last pixel.
  Shape window_bounds;
};

/// CUDA source with one entry point, `step`, that takes its maps and then the step's pointers as one struct.
struct Kernel {
  std::string name;
  std::string source;
  std::int64_t blocks = 1;
  int threads = 256;
  int shared_bytes = 0;
  std::vector<TensorMap> maps;
};

enum LayerArgument { kData, kWeights, kBias, kResidual, kOutput, kLibraryBias };

/// A 2-D convolution of channels-last tensors. A Dense is a 1x1 one over a single row of pixels.
struct Layer {
  Precision math = Precision::fp32;
  bool transposed = false;
  bool depthwise = false;
  std::int64_t batch = 1;
  std::int64_t groups = 1;
  std::int64_t inputs = 0;  ///< Channels of one group, padded.
  std::int64_t outputs = 0;
  std::int64_t real_outputs = 0;  ///< Of all groups, without padding.
  WindowGeometry window;
  Epilogue epilogue;
  /// Whether results are divided by the output's steps after the epilogue. If not, the scales see to it.
  bool divides_last = false;

  struct Rows {
    DataType element = DataType::float32;
    std::int64_t pitch = 0;  ///< 0 if there is no such tensor.
  };
  Rows data, residual, output;

  std::int64_t pixels() const { return batch * window.output[0] * window.output[1]; }
  std::int64_t taps() const { return window.kernel[0] * window.kernel[1]; }
  /// Whether a window reaches outside the input.
  bool padded() const;
  /// Whether it is a plain matrix product.
  bool pointwise() const;
  bool has_levels() const {
    return is_eight_bit(data.element) || is_eight_bit(residual.element) || is_eight_bit(output.element);
  }
  bool pads_with_zero_point() const { return epilogue.levels.data_zero != 0 && padded(); }
  /// The activation that nothing follows, in an epilogue of this layer.
  Activation& outermost(Epilogue& of) const;
};

/// output = left * right, as cuBLASLt takes it. A batch stride of 0 broadcasts.
struct MatrixProduct {
  struct Matrix {
    int argument = 0;
    DataType element = DataType::float32;
    bool row_major = true;
    std::int64_t pitch = 0;
    std::int64_t batch_stride = 0;
  };
  Precision math = Precision::fp32;
  std::int64_t batch = 1, rows = 0, columns = 0, depth = 0;
  Matrix left, right, output;
  std::optional<Matrix> addend;
  std::optional<int> bias_argument;
  bool relu = false;
};

struct PluginLaunch;

struct Step {
  StepInfo info;
  std::vector<Argument> arguments;
  /// Our tactics for it, the likeliest first.
  std::vector<Kernel> kernels;
  std::optional<Layer> layer;
  /// Present where cuDNN or cuBLASLt may compete.
  std::optional<Layer> convolution;
  std::optional<MatrixProduct> product;
  /// Present where a user's code runs instead of any kernel of ours.
  std::shared_ptr<const PluginLaunch> plugin;
};

/// One step that does the work of several. Timing decides between them.
struct Fusion {
  std::vector<int> parts;  ///< In order. Only the last one's result is needed afterwards.
  Step step;
};

struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Fusion> fusions;
  std::vector<Place> inputs;
  std::vector<Place> outputs;
  /// A mapped int32 in which a kernel leaves 1 + its index into `faults`.
  int fault_buffer = -1;
  std::vector<std::string> faults;
};

bool supports(const Graph& graph, const Node& node);
Plan make_plan(const Graph& graph, const Target& target, Precision precision, const KeptTensors& kept = {});

}  // namespace boxkiln::cuda
