#pragma once

#include "graph/composite.h"

namespace boxkiln {

/// Scaled dot-product attention, as ONNX defines it. Outputs: the result, all keys, all values, the scores.
struct Attention final : Composite {
  BOXKILN_COMPOSITE(Attention);

  /// The first three are [B, heads, length, depth] or [B, length, heads * depth]; the others are optional.
  /// The mask is added to the scores, or is true where they count.
  enum Input { kQueries, kKeys, kValues, kMask, kPastKeys, kPastValues, kKeyCounts };
  /// How far the scores that go out have come.
  enum class Stage { product, capped, masked, softmax };

  // For inputs of three axes.
  std::int64_t query_heads = 0;
  std::int64_t key_heads = 0;
  bool has_scale = false;  ///< Otherwise it is one over the root of the depth.
  float scale = 1;
  float cap = 0;  ///< If positive, tanh keeps the scores within it.
  bool causal = false;
  Stage scores = Stage::product;
};

/// Inputs: data as for Attention, cosines, sines, and optionally positions [B, length] to look those up at.
/// Turns pairs of each head's features.
struct RotaryEmbedding final : Composite {
  BOXKILN_COMPOSITE(RotaryEmbedding);

  std::int64_t heads = 0;     ///< For data of three axes.
  std::int64_t features = 0;  ///< How many of a head's first ones turn; 0 means all.
  bool interleaved = false;   ///< A pair are neighbours, not half the features apart.
};

}  // namespace boxkiln
