#pragma once

#include "boxkiln/image_view.h"
#include "build/source.h"
#include "engine/shape_cache.h"

namespace boxkiln {

/// Runs pictures through a recipe and a network, and looks at the tensors inside.
class Gauge {
 public:
  /// One of the inputs of the node with this name, after the passes.
  struct Tap {
    std::string node;
    std::size_t input = 0;
  };

  /// The engine must have a recipe.
  Gauge(const Engine& engine, int threads, std::vector<Tap> taps = {});

  /// Gives a tensor for each tap, which lasts until the next call. It is undefined if the network for this
  /// picture's size has no such node.
  std::vector<Tensor> measure(const ImageView& picture);
  /// The tensors that FP16 would not have held well on the pictures so far.
  std::set<std::string> beyond_half() const;

 private:
  struct Probe;
  std::shared_ptr<const Probe> compile(std::span<const Shape> shapes) const;

  Engine engine_;
  Recipe recipe_;
  int threads_;
  std::vector<Tap> taps_;
  ShapeCache<std::shared_ptr<const Probe>> probes_;
  std::map<std::string, float> magnitudes_;
};

}  // namespace boxkiln
