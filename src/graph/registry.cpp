#include "graph/registry.h"

#include <array>

#include "graph/ops/attention.h"
#include "graph/ops/batched_nms.h"
#include "graph/ops/control_flow.h"
#include "graph/ops/conv_integer.h"
#include "graph/ops/convolution.h"
#include "graph/ops/deform_conv.h"
#include "graph/ops/gather.h"
#include "graph/ops/linear_quantization.h"
#include "graph/ops/matmul.h"
#include "graph/ops/max_pool_indices.h"
#include "graph/ops/mmdetection.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalize.h"
#include "graph/ops/plugin.h"
#include "graph/ops/pool.h"
#include "graph/ops/reduce.h"
#include "graph/ops/reshape.h"
#include "graph/ops/roi_align.h"
#include "graph/ops/roi_pool.h"
#include "graph/ops/sampling.h"
#include "graph/ops/selection.h"
#include "graph/ops/sequence.h"
#include "graph/ops/soft_nms.h"
#include "graph/ops/ssd.h"
#include "graph/ops/unique.h"

namespace boxkiln {
namespace {

template <class T>
std::unique_ptr<Op> make() {
  return std::make_unique<T>();
}

template <class... Ops>
constexpr std::array kMakers{make<Ops>...};

constexpr auto kStorable =
    kMakers<ArgReduce, Attention, BatchNorm, Concat, Conv, ConvInteger, ConvTranspose, CropAndResize, CumSum,
            Expand, Flatten, Gather, GatherElements, GatherND, Gemm, GridSample, If, LayerNorm, Loop, MatMul,
            MaxPoolIndices, NonMaxSuppression, NonZero, Pad, Pointwise, Pool, Range, Reduce, Reshape, Resize,
            RoiPool, RotaryEmbedding, ScatterElements, ScatterND, ShapeOf, Slice, Softmax, Split, Squeeze,
            Tile, TopK, Transpose, Unique, Unsqueeze,
            // Of quantised models.
            DequantizeLinear, QuantizeLinear,
            // Users' own.
            Plugin,
            // TensorRT's plugins.
            BatchedNms, DetectionOutput, EfficientNms, FlattenConcat, GridAnchor,
            // Those of MMDetection.
            DeformConv, DetectionRows, GatherRows, GridPriors, PaddedNms, RoiAlign, RunningMax, SoftNms>;

}  // namespace

std::shared_ptr<Op> make_op(std::string_view kind) {
  for (const auto maker : kStorable) {
    if (std::unique_ptr<Op> op = maker(); op->kind() == kind) return op;
  }
  return nullptr;
}

std::vector<std::string_view> storable_kinds() {
  std::vector<std::string_view> kinds;
  for (const auto maker : kStorable) kinds.push_back(maker()->kind());
  return kinds;
}

}  // namespace boxkiln
