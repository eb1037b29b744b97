#include "backend/describe.h"

#include "base/text.h"
#include "graph/ops/convolution.h"
#include "graph/ops/matmul.h"

namespace boxkiln {
namespace {

std::string describe_layer(const Node& node, const Epilogue& epilogue) {
  std::string words(node.op->kind());
  if (epilogue.first) words += text("+{}", name_of(epilogue.first.function));
  if (epilogue.scale != 1 || epilogue.shift != 0) words += "+scale";
  if (node.input(kLayerResidual) != kNoValue) words += "+residual";
  if (epilogue.last) words += text("+{}", name_of(epilogue.last.function));
  if (epilogue.levels.output) words += "+quantize";
  return words;
}

}  // namespace

std::string describe(const Node& node) {
  if (const auto* op = node.as<Conv>()) return describe_layer(node, op->epilogue);
  if (const auto* op = node.as<ConvTranspose>()) return describe_layer(node, op->epilogue);
  if (const auto* op = node.as<Dense>()) return describe_layer(node, op->epilogue);
  const auto* chain = node.as<Elementwise>();
  if (chain == nullptr) return std::string(node.op->kind());
  std::vector<std::string_view> names;
  for (const auto& instruction : chain->instructions) names.push_back(name_of(instruction.function));
  return join(names, "+");
}

}  // namespace boxkiln
