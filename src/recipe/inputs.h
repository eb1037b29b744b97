#pragma once

#include "boxkiln/engine.h"
#include "graph/graph.h"
#include "recipe/placement.h"

namespace boxkiln {

/// A network's inputs by what their shapes and types say that they hold.
class NetworkInputs {
 public:
  enum class Role {
    picture,
    mask,  ///< [B, H, W]: 1 on the picture and 0 on padding.
    pair,  ///< [B, 2]: a size or a scale.
    unknown,
  };

  /// Throws if none takes a picture.
  explicit NetworkInputs(std::vector<TensorInfo> inputs);

  const std::vector<TensorInfo>& all() const { return inputs_; }
  Role role(std::size_t input) const;
  std::int64_t count(Role role) const;
  std::size_t picture_index() const { return picture_; }
  const TensorInfo& picture() const { return inputs_[picture_]; }
  bool channels_last() const { return channels_last_; }
  bool has_batch_axis() const { return picture().shape.size() == 4; }
  std::int64_t least_batch() const;

  /// The sides of one of the picture's shapes; a free one is -1.
  Canvas sides_of(const Shape& shape) const { return {shape[height_axis() + 1], shape[height_axis()]}; }
  bool has_one_size() const { return sides_of(picture().min_shape) == sides_of(picture().max_shape); }
  /// The nearest that the picture's range allows, in proportion and in multiples as far as possible.
  Canvas nearest(Canvas wanted, std::int64_t multiple) const;
  std::vector<Shape> shapes(Canvas canvas, std::int64_t batch) const;

 private:
  int height_axis() const { return (has_batch_axis() ? 1 : 0) + (channels_last_ ? 0 : 1); }

  std::vector<TensorInfo> inputs_;
  std::size_t picture_ = 0;
  bool channels_last_ = false;
};

/// "'images' (float32 1x3x640x640)", for messages.
std::string describe_input(const TensorInfo& input);

}  // namespace boxkiln
