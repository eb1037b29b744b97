#pragma once

#include "engine/engine_file.h"

// INT8's sections of an engine file.
namespace boxkiln {

std::string encode_scales(const ScaleTable& table);
ScaleTable decode_scales(std::string_view bytes);

std::string encode_gate(const GateRecord& gate);
GateRecord decode_gate(std::string_view bytes);

}  // namespace boxkiln
