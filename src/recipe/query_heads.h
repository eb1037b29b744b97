#pragma once

#include "recipe/box_writer.h"
#include "recipe/outputs.h"

// The heads of DETRs that give logits and a box for each query.
namespace boxkiln {

struct Queries {
  NetworkOutput boxes;
  NetworkOutput logits;
};

/// Throws if there are no such outputs.
Queries take_queries(NetworkOutputs& outputs);

/// A softmax whose last column stands for no object.
Candidates detr_head(BoxWriter& nodes, NetworkOutputs& outputs, const HeadSpec& head);
/// A sigmoid, and the best of all pairs of a query and a class.
Candidates detr_sigmoid_head(BoxWriter& nodes, NetworkOutputs& outputs, const HeadSpec& head);

}  // namespace boxkiln
