#pragma once

#include "graph/graph.h"
#include "recipe/placement.h"

namespace boxkiln {

enum class BoxUnits {
  canvas_pixels,
  canvas_fractions,
  source_pixels,
  picture_fractions,           ///< Of the picture without its padding.
  canvas_pixels_or_fractions,  ///< Only the size of the numbers tells.
};

/// What a head makes of a network's outputs: the first three inputs of SelectBoxes.
struct Candidates {
  ValueId boxes = kNoValue;
  ValueId scores = kNoValue;
  ValueId classes = kNoValue;
  BoxUnits units = BoxUnits::canvas_pixels;
  std::int64_t class_count = 0;  ///< 0 if the network does not show it.
  float margin = 0;              ///< Added to widths and heights when boxes are compared.
};

/// Appends the head's arithmetic to a typed network. Throws if the outputs do not suit it.
Candidates append_head(Graph& graph, const HeadSpec& head, Canvas canvas);

}  // namespace boxkiln
