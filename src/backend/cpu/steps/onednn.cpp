#include <oneapi/dnnl/dnnl.hpp>

#include "backend/cpu/openmp.h"
#include "backend/cpu/steps/steps.h"
#include "base/fail.h"
#include "graph/ops/convolution.h"
#include "graph/ops/matmul.h"

namespace boxkiln::cpu {
namespace {

using Description = dnnl::memory::desc;
constexpr auto kFloat = dnnl::memory::data_type::f32;
constexpr auto kInference = dnnl::prop_kind::forward_inference;

const dnnl::engine& cpu_engine() {
  static const dnnl::engine engine = [] {
    // Plans own their primitives. The cache would keep a thousand more, of shapes long gone.
    constexpr int kMostCached = 64;
    dnnl::set_primitive_cache_capacity(std::min(dnnl::get_primitive_cache_capacity(), kMostCached));
    return dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
  return engine;
}

/// oneDNN takes its thread count from the calling thread's OpenMP settings, which are put back afterwards.
class ThreadCount {
 public:
  explicit ThreadCount(int threads) : before_(omp_get_max_threads()) { omp_set_num_threads(threads); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { omp_set_num_threads(before_); }

 private:
  int before_;
};

template <class Action>
auto call_onednn(int threads, Action action) {
  const ThreadCount count(threads);
  try {
    return action();
  } catch (const dnnl::error& error) {
    fail_system("oneDNN failed: {}", error.what());
  }
}

Description describe(const View& view) {
  return view ? Description(view.shape, kFloat, view.strides) : Description();
}

bool append(dnnl::post_ops& steps, const Activation& activation) {
  using enum dnnl::algorithm;
  constexpr std::pair<Function, dnnl::algorithm> kAlgorithms[] = {
      {Function::relu, eltwise_relu},
      {Function::leaky_relu, eltwise_relu},
      {Function::elu, eltwise_elu},
      {Function::softplus, eltwise_soft_relu},
      {Function::clip, eltwise_clip},
      {Function::sigmoid, eltwise_logistic},
      {Function::tanh, eltwise_tanh},
      {Function::hard_sigmoid, eltwise_hardsigmoid},
      {Function::silu, eltwise_swish},
      {Function::hard_swish, eltwise_hardswish},
      {Function::mish, eltwise_mish},
      {Function::gelu, eltwise_gelu_erf},
      {Function::gelu_tanh, eltwise_gelu_tanh}};
  if (!activation) return true;
  const Function function = activation.function;
  const auto* found = std::ranges::find(kAlgorithms, function, &std::pair<Function, dnnl::algorithm>::first);
  if (found == std::end(kAlgorithms) ||
      (function == Function::clip && !(activation.alpha <= activation.beta)))
    return false;
  const bool needs_one = function == Function::silu || function == Function::softplus;
  steps.append_eltwise(found->second, needs_one ? 1 : (function == Function::relu ? 0 : activation.alpha),
                       activation.beta);
  return true;
}

/// One primitive and its arguments.
class Call {
 public:
  explicit Call(Builder& builder) : builder_(builder) {
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
    attributes.set_deterministic(true);
  }

  /// Says whether oneDNN has all its functions.
  bool set_epilogue(const Epilogue& epilogue, const Description& residual) {
    dnnl::post_ops steps;
    if (!append(steps, epilogue.first)) return false;
    if (epilogue.scale != 1 || epilogue.shift != 0) {
      steps.append_eltwise(dnnl::algorithm::eltwise_linear, epilogue.scale, epilogue.shift);
    }
    residual_argument = DNNL_ARG_ATTR_MULTIPLE_POST_OP(steps.len()) | DNNL_ARG_SRC_1;
    if (!residual.is_zero()) steps.append_binary(dnnl::algorithm::binary_add, residual);
    if (!append(steps, epilogue.last)) return false;
    attributes.set_post_ops(steps);
    return true;
  }

  void bind(int argument, const Description& description, const View& view) {
    if (view) arguments_.push_back({argument, description, view});
  }

  /// Constant weights are put in the primitive's own layout now.
  void bind_packed(const Description& packed, const Description& plain, Tensor weights) {
    const std::shared_ptr<std::byte> bytes = allocate(packed.get_size());
    dnnl::memory from(plain, cpu_engine(), weights.bytes().data());
    dnnl::memory to(packed, cpu_engine(), bytes.get());
    dnnl::stream stream(cpu_engine());
    dnnl::reorder(from, to).execute(stream, from, to);
    stream.wait();
    const Shape size{static_cast<Index>(packed.get_size())};
    bind(DNNL_ARG_WEIGHTS, packed,
         builder_.add_constant(Tensor::borrow(DataType::uint8, size, bytes.get(), bytes)));
  }

  void add_step(const dnnl::primitive_desc& chosen, Index multiply_adds) {
    const Description scratchpad = chosen.scratchpad_desc();
    Step step{.tactic = text("onednn {}", chosen.impl_info_str()),
              .scratch_bytes = scratchpad.get_size(),
              .is_threaded = true,
              .multiply_adds = multiply_adds};
    for (const Argument& argument : arguments_) step.operands.push_back(argument.view);
    step.run = [primitive = dnnl::primitive(chosen), arguments = arguments_, scratchpad,
                threads = builder_.threads()](const Task& task) {
      call_onednn(threads, [&] {
        std::unordered_map<int, dnnl::memory> memories;
        for (const auto& [argument, description, view] : arguments) {
          memories.emplace(argument, dnnl::memory(description, cpu_engine(), task.data<void>(view)));
        }
        if (scratchpad.get_size() > 0)
          memories.emplace(DNNL_ARG_SCRATCHPAD, dnnl::memory(scratchpad, cpu_engine(), task.scratch));
        dnnl::stream stream(cpu_engine());
        primitive.execute(stream, memories);
        stream.wait();
      });
    };
    builder_.add(std::move(step));
  }

  /// Whether oneDNN found an implementation, and one that keeps within the workspace.
  bool can_run(const dnnl::primitive_desc& chosen) const {
    return chosen && chosen.scratchpad_desc().get_size() <= builder_.workspace_bytes;
  }

  dnnl::primitive_attr attributes;
  int residual_argument = 0;

 private:
  struct Argument {
    int argument;
    Description description;
    View view;
  };

  Builder& builder_;
  std::vector<Argument> arguments_;
};

/// As oneDNN counts them: [groups, filters in a group, channels in a group, ...], without a lone group.
Description describe_weights(Shape shape, Index groups, bool is_transposed) {
  shape[0] /= groups;
  if (groups > 1) shape.insert(shape.begin(), groups);
  Shape strides = dense_strides(shape);
  if (const int first = groups > 1 ? 1 : 0; is_transposed) {
    std::swap(shape[first], shape[first + 1]);
    std::swap(strides[first], strides[first + 1]);
  }
  return {shape, kFloat, strides};
}

template <class Op>
bool lower_convolution(Builder& builder, const Node& node, const Op& op) {
  constexpr bool kTransposed = std::is_same_v<Op, ConvTranspose>;
  using Primitive = std::conditional_t<kTransposed, dnnl::deconvolution_forward, dnnl::convolution_forward>;
  const Graph& graph = builder.graph;
  const Order order = channels_last(graph.type(node.outputs[0]).rank());
  const auto description = [&](ValueId value) {
    if (value == kNoValue) return Description();
    return describe(View::dense(0, graph.type(value), graph.type(value).rank() == 1 ? Order{0} : order));
  };
  const Description source = description(node.inputs[kLayerData]);
  const Description bias = description(node.input(kLayerBias));
  const Description residual = description(node.input(kLayerResidual));
  const Description target = description(node.outputs[0]);
  const Tensor* constant = graph.constant(node.inputs[kLayerWeights]);
  const Shape& weights_shape = graph.shape(node.inputs[kLayerWeights]);
  const Description plain = describe_weights(weights_shape, op.groups, kTransposed);

  WindowGeometry window = op.geometry(graph.operands(node));
  for (std::size_t axis = 0; axis < window.input.size(); ++axis) {
    const Index reach = (window.kernel[axis] - 1) * window.dilations[axis]-- + 1;
    // oneDNN has no output padding, but takes negative padding at the end.
    if (kTransposed) {
      window.pads_end[axis] = (window.input[axis] - 1) * window.strides[axis] + reach -
                              window.pads_begin[axis] - window.output[axis];
    }
  }
  Call call(builder);
  if (!call.set_epilogue(op.epilogue, residual)) return false;
  const typename Primitive::primitive_desc chosen(
      cpu_engine(), kInference,
      kTransposed ? dnnl::algorithm::deconvolution_direct : dnnl::algorithm::convolution_direct, source,
      constant != nullptr ? Description(plain.get_dims(), kFloat, dnnl::memory::format_tag::any) : plain,
      bias, target, window.strides, window.dilations, window.pads_begin, window.pads_end, call.attributes,
      /*allow_empty=*/true);
  if (!call.can_run(chosen)) return false;

  call.bind(DNNL_ARG_SRC, source, builder.dense(node.inputs[kLayerData], order));
  if (constant != nullptr) {
    call.bind_packed(chosen.weights_desc(), plain, *constant);
  } else {
    call.bind(DNNL_ARG_WEIGHTS, plain, builder.dense(node.inputs[kLayerWeights]));
  }
  call.bind(DNNL_ARG_BIAS, bias, builder.dense(node.input(kLayerBias)));
  call.bind(call.residual_argument, residual, builder.dense(node.input(kLayerResidual), order));
  call.bind(DNNL_ARG_DST, target, builder.place_dense(node.outputs[0], order));
  const Index positions = graph.type(kTransposed ? node.inputs[kLayerData] : node.outputs[0]).size();
  call.add_step(chosen, positions * (element_count(weights_shape) / weights_shape[0]));
  return true;
}

bool lower_matmul(Builder& builder, const Node& node) {
  const Graph& graph = builder.graph;
  const TensorType& result = graph.type(node.outputs[0]);
  if (result.element != DataType::float32 || result.rank() > DNNL_MAX_NDIMS) return false;
  std::array<Order, 2> orders;
  std::array<Description, 2> descriptions;
  for (const int side : {0, 1}) {
    const View view = builder.view(node.inputs[side]);
    if (view.rank() < 2) return false;
    // A transposed matrix is read as it lies.
    Order transposed = orders[side] = row_major(view.rank());
    std::swap(transposed[view.rank() - 2], transposed[view.rank() - 1]);
    if (!view.is_dense(orders[side]) && !view.is_adjacent_along(view.rank() - 1)) orders[side] = transposed;
    View padded = View::dense(0, graph.type(node.inputs[side]), orders[side]);
    padded.strides.insert(padded.strides.begin(), result.rank() - view.rank(), view.size());
    padded.shape.insert(padded.shape.begin(), result.rank() - view.rank(), 1);
    descriptions[side] = describe(padded);
  }
  Call call(builder);
  const Description target = describe(View::dense(0, result, row_major(result.rank())));
  const dnnl::matmul::primitive_desc chosen(cpu_engine(), descriptions[0], descriptions[1], target,
                                            call.attributes, /*allow_empty=*/true);
  if (!call.can_run(chosen)) return false;
  call.bind(DNNL_ARG_SRC, descriptions[0], builder.dense(node.inputs[0], orders[0]));
  call.bind(DNNL_ARG_WEIGHTS, descriptions[1], builder.dense(node.inputs[1], orders[1]));
  call.bind(DNNL_ARG_DST, target, builder.place_dense(node.outputs[0]));
  call.add_step(chosen, result.size() * graph.shape(node.inputs[0]).back());
  return true;
}

/// oneDNN's blocking wins on large, regular layers. On the rest it gains less than it costs to call, and to
/// give it dense operands.
bool prefers_onednn(const Graph& graph, const Node& node) {
  if (!has_layer_kernel(graph, node)) return true;
  constexpr Index kLeastMultiplyAdds = 20'000'000;
  const Shape& shape = graph.shape(node.inputs[kLayerWeights]);
  const Index weights = element_count(shape);
  const Index least_weights = shape[2] * shape[3] > 1 ? 8 << 10 : 128 << 10;
  return shape[0] % 16 == 0 && shape[1] % 16 == 0 && weights >= least_weights &&
         weights * (graph.type(node.outputs[0]).size() / shape[0]) >= kLeastMultiplyAdds;
}

}  // namespace

bool lower_with_onednn(Builder& builder, const Node& node) {
  return call_onednn(builder.threads(), [&] {
    if (const auto* op = node.as<ConvTranspose>()) return lower_convolution(builder, node, *op);
    if (const auto* op = node.as<Conv>())
      return prefers_onednn(builder.graph, node) && lower_convolution(builder, node, *op);
    return node.as<MatMul>() != nullptr && lower_matmul(builder, node);
  });
}

}  // namespace boxkiln::cpu
