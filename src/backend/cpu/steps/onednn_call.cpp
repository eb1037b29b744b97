#include "backend/cpu/steps/onednn_call.h"

#include "backend/cpu/steps/finishing.h"
#include "base/convert.h"

namespace boxkiln::cpu {

const dnnl::engine& cpu_engine() {
  static const dnnl::engine engine = [] {
    // Plans own their primitives. The cache would keep a thousand more, of shapes long gone.
    constexpr int kMostCached = 64;
    dnnl::set_primitive_cache_capacity(std::min(dnnl::get_primitive_cache_capacity(), kMostCached));
    return dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
  return engine;
}

dnnl::memory::data_type onednn_type(DataType element) {
  using Type = dnnl::memory::data_type;
  if (element == DataType::uint8) return Type::u8;
  if (element == DataType::int8) return Type::s8;
  return element == DataType::int32 ? Type::s32 : Type::f32;
}

Description describe(const View& view) {
  return view ? Description(view.shape, onednn_type(view.element), view.strides) : Description();
}

Call::Call(Builder& builder) : builder_(builder) {
  attributes_.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes_.set_fpmath_mode(dnnl::fpmath_mode::strict);
  attributes_.set_deterministic(true);
}

bool Call::append(const Activation& activation) {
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
  if (function == Function::round) {
    post_ops_.append_eltwise(eltwise_round, 0, 0);
    return !(activation.alpha < activation.beta) ||
           append({Function::clip, activation.alpha, activation.beta});
  }
  const auto* found = std::ranges::find(kAlgorithms, function, &std::pair<Function, dnnl::algorithm>::first);
  if (found == std::end(kAlgorithms) ||
      (function == Function::clip && !(activation.alpha <= activation.beta)))
    return false;
  const bool needs_one = function == Function::silu || function == Function::softplus;
  post_ops_.append_eltwise(found->second, needs_one ? 1 : (function == Function::relu ? 0 : activation.alpha),
                           activation.beta);
  return true;
}

void Call::append_linear(float scale, float shift) {
  if (scale != 1 || shift != 0) post_ops_.append_eltwise(dnnl::algorithm::eltwise_linear, scale, shift);
}

int Call::next_operand() const {
  return DNNL_ARG_ATTR_MULTIPLE_POST_OP(post_ops_.len()) | DNNL_ARG_SRC_1;
}

bool Call::set_epilogue(const Epilogue& epilogue, const Description& residual, bool is_in_place) {
  const LayerLevels& levels = epilogue.levels;
  if (!append(epilogue.first)) return false;
  if (residual.is_zero() || is_in_place) {
    append_linear(epilogue.scale, epilogue.shift);
    if (is_in_place)
      post_ops_.append_sum(levels.residual_step, levels.residual_zero, residual.get_data_type());
  } else {
    // The operand of a binary post-op has no scale, so the sum is taken in its steps.
    const float step = levels.residual_step;
    if (step == 0) return false;
    append_linear(epilogue.scale / step, epilogue.shift / step - static_cast<float>(levels.residual_zero));
    residual_argument = next_operand();
    post_ops_.append_binary(dnnl::algorithm::binary_add, residual);
    append_linear(step, 0);
  }
  const bool saturates_at_zero = levels.output && levels.output->zero == levels.output->lowest();
  return (epilogue.last.function == Function::relu && saturates_at_zero) || append(epilogue.last);
}

void Call::set_levels(const Node& node, const LayerLevels& levels, Index groups) {
  const Graph& graph = builder_.graph;
  // A mask has a bit for each axis along which the values differ.
  attributes_.set_scales_mask(DNNL_ARG_WEIGHTS, groups > 1 ? 0b11 : 0b1);
  bind_constant(DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, *graph.constant(node.inputs[kLayerScales]));
  set_zero_point(DNNL_ARG_SRC, levels.data_zero);
  if (!levels.output) return;
  set_zero_point(DNNL_ARG_DST, levels.output->zero);
  const Tensor& steps = *graph.constant(node.inputs[kLayerOutputSteps]);
  // oneDNN rounds after it has added the zero point, so an odd one would send halves the other way.
  const bool is_odd = levels.output->zero % 2 != 0;
  if (steps.size() == 1 && !is_odd) {
    attributes_.set_scales_mask(DNNL_ARG_DST, 0);
    bind_constant(DNNL_ARG_ATTR_SCALES | DNNL_ARG_DST, steps);
    return;
  }
  std::vector<float> inverses = for_each_filter(graph, node, kLayerOutputSteps, 1);
  for (float& step : inverses) step = 1 / step;
  Shape shape(graph.type(node.outputs[0]).rank(), 1);
  shape[1] = std::ssize(inverses);
  bind_constant(next_operand(), make_tensor(shape, inverses));
  post_ops_.append_binary(dnnl::algorithm::binary_mul, arguments_.back().description);
  if (is_odd) append({Function::round});
}

void Call::set_zero_point(int argument, int zero) {
  if (zero == 0) return;
  attributes_.set_zero_points_mask(argument, 0);
  bind_constant(DNNL_ARG_ATTR_ZERO_POINTS | argument, make_tensor<std::int32_t>({1}, {zero}));
}

const dnnl::primitive_attr& Call::attributes() {
  attributes_.set_post_ops(post_ops_);
  return attributes_;
}

bool Call::can_run(const dnnl::primitive_desc& chosen) const {
  return chosen && chosen.scratchpad_desc().get_size() <= builder_.workspace_bytes;
}

void Call::bind_constant(int argument, const Tensor& tensor) {
  const View view = builder_.add_constant(tensor);
  bind(argument, describe(view), view);
}

void Call::bind(int argument, const Description& description, const View& view) {
  if (view) arguments_.push_back({argument, description, view});
}

void Call::bind_packed(const Description& packed, const Description& plain, Tensor weights) {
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

void Call::add_step(const dnnl::primitive_desc& chosen, Index multiply_adds, Precision precision) {
  const Description scratchpad = chosen.scratchpad_desc();
  Step step{.tactic = text("onednn {}", chosen.impl_info_str()),
            .scratch_bytes = scratchpad.get_size(),
            .is_threaded = true,
            .multiply_adds = multiply_adds,
            .precision = precision};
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

}  // namespace boxkiln::cpu
