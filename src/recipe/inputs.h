#pragma once

#include "boxkiln/engine.h"
#include "graph/graph.h"
#include "recipe/spec.h"

namespace boxkiln {

/// The size of the network's picture.
struct Canvas {
  std::int64_t width = 0;
  std::int64_t height = 0;

  bool operator==(const Canvas&) const = default;
};

/// Where a picture lands on the canvas.
struct Placement {
  Frame frame{};
  /// Canvas pixels for each source pixel, as the model's own code reckons them when it maps boxes back.
  double scale_x = 1;
  double scale_y = 1;
};

/// The frame points at the picture's own memory.
Placement place(const ImageView& image, Canvas canvas, Resizing resize);

/// How a recipe feeds a network: a picture, and for some heads a second input that gives its size.
class NetworkFeed {
 public:
  /// Throws if the network takes anything else.
  NetworkFeed(const RecipeSpec& spec, const std::vector<TensorInfo>& inputs);

  std::int64_t least_batch() const;
  std::int64_t most_batch() const;
  std::int64_t usual_batch() const;
  /// Empty if it depends on the picture.
  std::optional<Canvas> usual_canvas() const;
  Canvas canvas_for(const ImageView& image) const;
  /// Of the network's inputs.
  std::vector<Shape> shapes(Canvas canvas, std::int64_t batch) const;

  /// Makes the picture input of a typed graph the result of Preprocess. The frames take its place.
  void prepend_preprocessing(Graph& graph) const;
  /// The inputs of such a graph. Slots beyond the placements are blank.
  std::vector<Tensor> tensors(std::span<const Placement> placements, std::int64_t batch) const;
  std::span<Frame> frames_in(std::span<Tensor> tensors) const;

 private:
  const TensorInfo& picture() const { return inputs_[picture_]; }
  int height_axis() const { return channels_last_ ? 1 : 2; }
  void check_picture() const;
  void check_other_inputs() const;
  Tensor size_tensor(std::span<const Placement> placements, std::int64_t batch) const;

  InputSpec spec_;
  HeadType head_;
  std::vector<TensorInfo> inputs_;
  std::size_t picture_ = 0;
  bool channels_last_ = false;
};

}  // namespace boxkiln
