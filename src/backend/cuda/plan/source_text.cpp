#include "backend/cuda/plan/source_text.h"

#include <bit>
#include <numeric>

namespace boxkiln::cuda {

Index index_names(int rank) {
  Index names;
  for (int axis = 0; axis < rank; ++axis) names.push_back(text("i{}", axis));
  return names;
}

std::string parameters(const Index& names) {
  return names.empty() ? "" : "int " + join(names, ", int ");
}

std::string literal(float value) {
  return text("__uint_as_float({:#x}U)", std::bit_cast<std::uint32_t>(value));
}

std::string_view stored_type(DataType type) {
  return type == DataType::boolean ? "boolean" : name_of(type);
}

std::string_view computed_type(DataType type) {
  return stored_type(type == DataType::float16 ? DataType::float32 : type);
}

std::string offset_of(const Index& index, const Shape& shape, const Shape& strides) {
  std::string sum = "0";
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) sum += text(" + ({}) * {}", index[axis], strides[axis]);
  }
  return sum;
}

void unravel(const std::string& position, const Shape& shape, const std::vector<int>& axes, Index& index) {
  std::int64_t inner = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const std::string wrap = *axis == axes.front() ? "" : text(" % {}U", shape[*axis]);
    index[*axis] = text("int(unsigned({}) / {}U{})", position, inner, wrap);
    inner *= shape[*axis];
  }
}

Index matrix_index(const Shape& shape, const std::string& row, const std::string& column) {
  Index index(shape.size() - 2);
  std::vector<int> axes(index.size());
  std::iota(axes.begin(), axes.end(), 0);
  unravel("batch", shape, axes, index);
  index.insert(index.end(), {row, column});
  return index;
}

std::string instructions_source(const Elementwise& chain, std::vector<std::string>& registers) {
  std::string source;
  for (const Elementwise::Instruction& instruction : chain.instructions) {
    std::vector<std::string> operands;
    for (int i = 0; i < arity_of(instruction.function); ++i)
      operands.push_back(registers[instruction.registers[i]]);
    registers.push_back(text("r{}", registers.size()));
    source += text("const auto {} = convert<{}>({});\n", registers.back(), computed_type(instruction.result),
                   apply(instruction.function, operands, instruction.alpha, instruction.beta));
  }
  return source;
}

std::string apply(Function function, const std::vector<std::string>& operands, float alpha, float beta) {
  return text("Functions{{{}, {}}}.{}({})", literal(alpha), literal(beta), name_of(function), join(operands));
}

std::string entry_point(std::string_view attributes, std::string_view argument_type, std::string_view body) {
  return text(
      "extern \"C\" __global__ void {} step(const __grid_constant__ {} arguments, const __grid_constant__ "
      "CacheHints hints) {{\nhints.prefetch();\n{}}}\n",
      attributes, argument_type, body);
}

std::string shared_entry_point(int threads, int resident_blocks, int cluster_blocks,
                               std::string_view argument_type, std::string_view worker) {
  std::string attributes = text("__launch_bounds__({}, {})", threads, resident_blocks);
  if (cluster_blocks > 1) attributes += text(" __cluster_dims__({}, 1, 1)", cluster_blocks);
  return entry_point(
      attributes, argument_type,
      text("extern __shared__ __align__(1024) char shared[];\n{}(arguments, hints, shared).run();\n",
           worker));
}

std::string constants_source(std::initializer_list<std::pair<const char*, std::int64_t>> constants) {
  std::string source;
  for (const auto& [name, value] : constants) source += text("static constexpr int k{} = {};\n", name, value);
  return source;
}

}  // namespace boxkiln::cuda
