#include "backend/cuda/plan/kernel_writer.h"

#include <algorithm>

#include "backend/cuda/plan/expressions.h"

namespace boxkiln::cuda {

int KernelWriter::argument(const Place& place, bool written) {
  has_half_ |= place.element == DataType::float16;
  const Argument wanted{place.buffer, place.offset * size_of(place.element), written};
  if (std::ranges::count(arguments_, wanted) == 0) {
    arguments_.push_back(wanted);
    bytes_ += static_cast<std::int64_t>(TensorType{place.element, place.shape}.bytes());
  }
  return std::ranges::find(arguments_, wanted) - arguments_.begin();
}

std::string KernelWriter::pointer(const Place& place, bool written) {
  return text("arguments.pointer[{}]", argument(place, written));
}

std::string KernelWriter::look_up(const Tensor& table, const std::string& position) {
  return text("load<{}, 1>({}, {})[0]", stored_type(table.type()),
              pointer(placement_.add_constant(table), false), position);
}

std::string KernelWriter::function_body(ValueId value, Lanes lanes) {
  const TensorType& type = graph().type(value);
  Index index = index_names(type.rank());
  const Tensor* constant = graph().constant(value);
  if (constant != nullptr && constant->size() == 1 && type.element == DataType::float32) {
    return text("return splat<1>({});", literal(constant->values<float>()[0]));
  }
  if (const std::optional<Place> place = placement_.view(value)) {
    if (place->has_packs(lanes.axis, std::min(lanes.width, channel_pack(place->element)))) {
      return text("return load<{}, {}>({}, {});", stored_type(place->element), lanes.width,
                  pointer(*place, false), offset_of(index, place->shape, place->strides));
    }
  } else if (const std::optional<std::string> body =
                 expression_of(*this, *placement_.producer(value), lanes)) {
    const std::string kind(placement_.producer(value)->op->kind());
    if (std::ranges::count(fused_, kind) == 0) fused_.push_back(kind);
    return *body;
  }
  index[lanes.axis] += " + j";
  return text("Result result;\nUNROLL for (int j = 0; j < {}; ++j) result[j] = {}[0];\nreturn result;",
              lanes.width, read(value, index));
}

std::string KernelWriter::read(ValueId value, const Index& index, Lanes lanes) {
  if (lanes.width == 1) lanes.axis = -1;
  const std::tuple key{value, lanes.axis, lanes.width};
  const char* comma = index.empty() ? "" : ", ";
  if (!names_.contains(key)) {
    const std::string body = function_body(value, lanes);
    const std::string name = text("read{}", names_.size());
    const std::string result = text("Pack<{}, {}>", computed_type(graph().type(value).element), lanes.width);
    functions_ += text("DEVICE {0} {1}(const Arguments& arguments{2}{3}) {{\nusing Result = {0};\n{4}\n}}\n",
                       result, name, comma, parameters(index_names(index.size())), body);
    names_[key] = name;
  }
  return text("{}(arguments{}{})", names_[key], comma, join(index));
}

std::string KernelWriter::read_broadcast(ValueId value, const Index& index, Lanes lanes) {
  const Shape& shape = graph().shape(value);
  const int missing = static_cast<int>(index.size() - shape.size());
  Index own(index.begin() + missing, index.end());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) own[axis] = "0";
  }
  lanes.axis -= missing;
  return read(value, own, lanes.axis >= 0 && shape[lanes.axis] > 1 ? lanes : Lanes{});
}

std::string KernelWriter::write(const Place& place, const Index& index, Lanes lanes,
                                const std::string& pack) {
  Shape extents = place.shape;
  if (place.padded_axis >= 0)
    extents[place.padded_axis] = round_up(extents[place.padded_axis], channel_pack(place.element));
  const std::string offset = offset_of(index, extents, place.strides);
  if (place.has_packs(lanes.axis, lanes.width)) {
    return text("store<{}>({}, {}, {})", stored_type(place.element), pointer(place, true), offset, pack);
  }
  return text("store_apart<{}>({}, {}, {}, {})", stored_type(place.element), pointer(place, true), offset,
              place.strides[lanes.axis], pack);
}

Step KernelWriter::finish(const std::string& name, std::string_view op, Kernel launch,
                          const std::string& body) {
  for (const std::string& header : headers_) launch.source += text("#include \"{}\"\n", header);
  launch.source +=
      text("struct Arguments {{ char* pointer[{}]; }};\n", arguments_.size()) + functions_ +
      entry_point(text("__launch_bounds__({})", launch.threads), "Arguments", "await_inputs();\n" + body);
  if (!op.empty()) fused_.emplace_back(op);
  Step step;
  step.info = {name, fused_.empty() ? "Copy" : join(fused_, "+"), "", has_half_ ? "fp16 storage" : "fp32"};
  step.info.bytes = bytes_;
  step.arguments = arguments_;
  step.kernels = {std::move(launch)};
  return step;
}

}  // namespace boxkiln::cuda
