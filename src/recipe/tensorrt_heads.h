#pragma once

#include "graph/node_writer.h"
#include "recipe/heads.h"
#include "recipe/outputs.h"

// The heads of models that were made for TensorRT.
namespace boxkiln {

/// Rows of 7 from NMS_TRT.
Candidates ssd_head(NodeWriter& nodes, NetworkOutputs& outputs);
/// The outputs of EfficientNMS_TRT or BatchedNMS_TRT.
Candidates efficient_nms_head(NodeWriter& nodes, NetworkOutputs& outputs, const HeadSpec& head);
/// DetectNet_v2's maps of coverages and of distances to the edges of boxes.
Candidates detectnet_head(NodeWriter& nodes, NetworkOutputs& outputs, const HeadSpec& head, Canvas canvas);

}  // namespace boxkiln
