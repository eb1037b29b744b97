#pragma once

#include "recipe/inputs.h"

namespace boxkiln {

/// How a recipe feeds a network: a picture, and for some heads its mask or its size.
class NetworkFeed {
 public:
  /// Throws if the network takes anything else.
  NetworkFeed(const RecipeSpec& spec, const std::vector<TensorInfo>& inputs);

  std::int64_t least_batch() const { return inputs_.least_batch(); }
  std::int64_t most_batch() const;
  std::int64_t usual_batch() const;
  /// Empty if it depends on the picture.
  std::optional<Canvas> usual_canvas() const;
  Canvas canvas_for(const ImageView& image) const;
  /// What to tell a user whose range of shapes keeps this picture from the size that its recipe asks for.
  std::optional<std::string> misfit(const ImageView& image) const;
  /// Of the network's inputs.
  std::vector<Shape> shapes(Canvas canvas, std::int64_t batch) const { return inputs_.shapes(canvas, batch); }

  /// Makes the picture input of a typed graph the result of Preprocess. The frames take its place, and a mask
  /// is no longer an input.
  void prepend_preprocessing(Graph& graph) const;
  /// The inputs of such a graph. Slots beyond the placements are blank.
  std::vector<Tensor> tensors(std::span<const Placement> placements, std::int64_t batch) const;
  std::span<Frame> frames_in(std::span<Tensor> tensors) const;

 private:
  const TensorInfo& picture() const { return inputs_.picture(); }
  std::optional<Canvas> wanted_canvas(const ImageView& image) const;
  void check_picture() const;
  void check_other_inputs() const;
  Preprocess preprocessing(Canvas canvas) const;
  Tensor pair_tensor(const TensorInfo& input, std::span<const Placement> placements,
                     std::int64_t batch) const;

  InputSpec spec_;
  HeadType head_;
  NetworkInputs inputs_;
};

}  // namespace boxkiln
