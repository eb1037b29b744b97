#pragma once

#include "recipe/box_writer.h"
#include "recipe/outputs.h"

// The heads of Ultralytics' exports, and of the YOLOs that follow their layouts.
namespace boxkiln {

/// Rows of a centre, a size, objectness and classes; or the levels that they are decoded from.
Candidates yolov5_head(BoxWriter& nodes, NetworkOutputs& outputs, const HeadSpec& head, Canvas canvas);
/// Rows of an image, corners, a class and a score, from suppression in the graph.
Candidates yolov7_nms_head(BoxWriter& nodes, NetworkOutputs& outputs);
/// A column for each candidate: a centre, a size and classes.
Candidates yolov8_head(BoxWriter& nodes, NetworkOutputs& outputs, const HeadSpec& head, Canvas canvas);
/// Rows of corners, a score and a class.
Candidates yolov10_head(BoxWriter& nodes, NetworkOutputs& outputs, Canvas canvas);
/// Rows of a centre and a size in fractions, and then classes, or a score and a class.
Candidates ultralytics_rtdetr_head(BoxWriter& nodes, NetworkOutputs& outputs, const HeadSpec& head,
                                   Canvas canvas);

/// Whether an output is one undecoded level: [B, 3, h, w, 5 + C] or [B, 3 * (5 + C), h, w].
bool is_yolov5_level(const NetworkOutput& output);

}  // namespace boxkiln
