#include "support/onnx_writer.h"

#include <array>
#include <bit>

// The numbers here are the field numbers of ONNX's schema. Sharing no code with the importer makes this an
// independent check of it.
namespace boxkiln::testing {
namespace {

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string integer_field(int number, std::int64_t value) {
  return varint(number << 3) + varint(value);
}

std::string bytes_field(int number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

std::string float_field(int number, float value) {
  const auto bytes = std::bit_cast<std::array<char, 4>>(value);
  return varint(number << 3 | 5) + std::string(bytes.begin(), bytes.end());
}

int onnx_type(DataType type) {
  constexpr std::array kNumbers{1, 10, 11, 3, 2, 6, 7, 9, 5, 4, 12, 13};
  return kNumbers.at(static_cast<std::size_t>(type));
}

std::string tensor_header(const std::string& name, const TensorType& type) {
  std::string message;
  for (const std::int64_t size : type.shape) message += integer_field(1, size);
  return message + integer_field(2, onnx_type(type.element)) + bytes_field(8, name);
}

std::string tensor_message(const std::string& name, const Tensor& tensor) {
  const std::string data(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size());
  return tensor_header(name, type_of(tensor)) + bytes_field(9, data);
}

std::string port_message(const std::string& name, DataType element, const Shape* shape) {
  std::string type = integer_field(1, onnx_type(element));
  if (shape != nullptr) {
    std::string sizes;
    for (const std::int64_t size : *shape) {
      sizes += bytes_field(
          1, size < 0 ? bytes_field(2, "free" + std::to_string(sizes.size())) : integer_field(1, size));
    }
    type += bytes_field(2, sizes);
  }
  return bytes_field(1, name) + bytes_field(2, bytes_field(1, type));
}

struct AttributeValue {
  static std::string type(int number) { return integer_field(20, number); }

  std::string operator()(const OnnxParameter& parameter) const { return bytes_field(21, parameter.name); }
  std::string operator()(float value) const { return type(1) + float_field(2, value); }
  std::string operator()(std::int64_t value) const { return type(2) + integer_field(3, value); }
  std::string operator()(const std::string& value) const { return type(3) + bytes_field(4, value); }
  std::string operator()(const Tensor& value) const {
    return type(4) + bytes_field(5, tensor_message("", value));
  }
  std::string operator()(const std::vector<float>& values) const {
    std::string message = type(6);
    for (const float value : values) message += float_field(7, value);
    return message;
  }
  std::string operator()(const Shape& values) const {
    std::string message = type(7);
    for (const std::int64_t value : values) message += integer_field(8, value);
    return message;
  }
};

}  // namespace

OnnxWriter& OnnxWriter::input(const std::string& name, const Shape& shape, DataType element) {
  graph_ += bytes_field(11, port_message(name, element, &shape));
  return *this;
}

OnnxWriter& OnnxWriter::output(const std::string& name, DataType element) {
  graph_ += bytes_field(12, port_message(name, element, nullptr));
  return *this;
}

OnnxWriter& OnnxWriter::shaped_output(const std::string& name, const Shape& shape, DataType element) {
  graph_ += bytes_field(12, port_message(name, element, &shape));
  return *this;
}

OnnxWriter& OnnxWriter::constant(const std::string& name, const Tensor& tensor) {
  graph_ += bytes_field(5, tensor_message(name, tensor));
  return *this;
}

OnnxWriter& OnnxWriter::external_constant(const std::string& name, const TensorType& type,
                                          const std::string& location, std::int64_t offset) {
  const auto entry = [](const std::string& key, const std::string& value) {
    return bytes_field(13, bytes_field(1, key) + bytes_field(2, value));
  };
  graph_ += bytes_field(5, tensor_header(name, type) + entry("location", location) +
                               entry("offset", std::to_string(offset)) +
                               entry("length", std::to_string(type.bytes())) + integer_field(14, 1));
  return *this;
}

OnnxWriter& OnnxWriter::node(const std::string& op, const Names& inputs, const Names& outputs,
                             const std::vector<OnnxAttribute>& attributes) {
  std::string message;
  for (const std::string& name : inputs) message += bytes_field(1, name);
  for (const std::string& name : outputs) message += bytes_field(2, name);
  if (!outputs.empty()) message += bytes_field(3, outputs[0]);
  const std::size_t colons = op.find("::");
  message += colons == std::string::npos
                 ? bytes_field(4, op)
                 : bytes_field(4, op.substr(colons + 2)) + bytes_field(7, op.substr(0, colons));
  for (const OnnxAttribute& attribute : attributes) {
    message += bytes_field(5, bytes_field(1, attribute.name) + std::visit(AttributeValue{}, attribute.value));
  }
  graph_ += bytes_field(1, message);
  nodes_.push_back(message);
  return *this;
}

OnnxWriter& OnnxWriter::function(const std::string& name, const Names& inputs, const Names& outputs,
                                 const OnnxWriter& body) {
  std::string message = bytes_field(1, name) + bytes_field(10, "local");
  for (const std::string& input : inputs) message += bytes_field(4, input);
  for (const std::string& output : outputs) message += bytes_field(5, output);
  for (const std::string& node : body.nodes_) message += bytes_field(7, node);
  functions_ += bytes_field(25, message);
  return *this;
}

std::string OnnxWriter::bytes() const {
  constexpr int kIrVersion = 8;
  return integer_field(1, kIrVersion) + bytes_field(7, bytes_field(2, "test") + graph_) +
         bytes_field(8, integer_field(2, opset_)) + functions_;
}

}  // namespace boxkiln::testing
