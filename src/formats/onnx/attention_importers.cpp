#include <algorithm>

#include "formats/onnx/node_reader.h"
#include "graph/ops/attention.h"

namespace boxkiln::onnx {
namespace {

Values import_attention(NodeReader& node) {
  const auto op = std::make_shared<Attention>();
  op->query_heads = node.integer("q_num_heads", 0);
  op->key_heads = node.integer("kv_num_heads", 0);
  op->has_scale = node.has("scale");
  op->scale = node.get("scale", 1.0F);
  op->cap = node.get("softcap", 0.0F);
  op->causal = node.flag("is_causal");
  op->scores = static_cast<Attention::Stage>(
      std::clamp<std::int64_t>(node.integer("qk_matmul_output_mode", 0), -1, INT32_MAX));
  node.ignore("softmax_precision");
  return node.add_node(op, node.inputs(), std::min(node.output_count(), 4));
}

Values import_rotary_embedding(NodeReader& node) {
  RotaryEmbedding op;
  op.heads = node.integer("num_heads", 0);
  op.features = node.integer("rotary_embedding_dim", 0);
  op.interleaved = node.flag("interleaved");
  return {node.add(op, node.inputs())};
}

}  // namespace

Importers attention_importers() {
  return {
      {"Attention",
       {import_attention,
        "Not `is_causal` together with `nonpad_kv_seqlen`; no empty tensors. `convert` fixes the model's "
        "shapes"}},
      {"RotaryEmbedding", {import_rotary_embedding, "No empty tensors. `convert` fixes the model's shapes"}},
  };
}

}  // namespace boxkiln::onnx
