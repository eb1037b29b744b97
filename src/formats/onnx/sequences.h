#pragma once

#include "formats/onnx/node_reader.h"

// Graphs hold only tensors, so each operator on a sequence is imported as operators on tensors.
namespace boxkiln::onnx {

/// The sequences among the values become three tensors each, so that they can pass an If or a Loop.
Values pack_sequences(NodeReader& node, const Values& values);
/// Which of the values are sequences.
std::vector<bool> sequences_among(NodeReader& node, const Values& values);
/// Undoes `pack_sequences`. Values beyond those that `were_sequences` covers are tensors.
Values unpack_sequences(NodeReader& node, const Values& packed, const std::vector<bool>& were_sequences);

}  // namespace boxkiln::onnx
