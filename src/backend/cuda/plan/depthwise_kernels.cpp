#include <algorithm>

#include "backend/cuda/plan/layer_kernels.h"
#include "backend/cuda/plan/source_text.h"

namespace boxkiln::cuda {
namespace {

/// What one thread makes.
struct Patch {
  int channels;
  int height;
  int width;
};

std::int64_t threads_for(const Layer& layer, const Patch& patch) {
  return layer.batch * ceil_div(layer.window.output[0], patch.height) *
         ceil_div(layer.window.output[1], patch.width) * (layer.outputs / patch.channels);
}

}  // namespace

std::vector<Kernel> depthwise_kernels(const Layer& layer, const Target& target) {
  // Larger patches load less; smaller ones make more threads, which is what a small layer lacks.
  const std::int64_t threads_to_fill = std::int64_t{target.multiprocessors} * 512;
  const bool small = threads_for(layer, {4, 2, 2}) < threads_to_fill;
  std::vector<Patch> patches{{4, 2, 2}, {4, 4, 2}, {4, 2, 4}};
  if (layer.taps() > 9) patches = {{2, 2, 2}, {2, 4, 2}, {2, 4, 4}, {4, 2, 2}};
  if (small) patches = {{2, 1, 1}, {4, 1, 2}};
  if (layer.window.dilations != Shape{1, 1}) patches = {{2, 1, 1}, {4, 1, 1}};

  // Starting very many blocks would take longer than their work.
  const int threads = threads_for(layer, patches[0]) > 8 * threads_to_fill ? 256 : 128;
  std::vector<Kernel> kernels;
  for (const Patch& patch : patches) {
    const std::string call =
        text("depthwise<Layer, {}, {}, {}>(arguments, hints);\n", patch.channels, patch.height, patch.width);
    kernels.push_back({text("depthwise {}x{}x{}", patch.height, patch.width, patch.channels),
                       "#include \"depthwise.cuh\"\n" + layer_source(layer) +
                           entry_point(text("__launch_bounds__({})", threads), "LayerArguments", call),
                       ceil_div(threads_for(layer, patch), threads), threads});
  }
  return kernels;
}

}  // namespace boxkiln::cuda
