#pragma once

#include "recipe/box_writer.h"
#include "recipe/outputs.h"

// The heads of models that hold their framework's whole post-processing.
namespace boxkiln {

/// Corners [n, 4], scores [n] and integer labels [n], in any order.
Candidates torchvision_head(BoxWriter& nodes, NetworkOutputs& outputs);
/// The Object Detection API's boxes, scores, classes and count, which only their names tell apart.
Candidates tensorflow_head(BoxWriter& nodes, NetworkOutputs& outputs);

}  // namespace boxkiln
