#pragma once

#include <string>
#include <vector>

#include "base/shape.h"
#include "base/text.h"
#include "graph/ops/elementwise.h"

// Small pieces of CUDA source.
namespace boxkiln::cuda {

/// One int expression for each axis.
using Index = std::vector<std::string>;

/// i0, i1, ...
Index index_names(int rank);
/// "int i0, int i1".
std::string parameters(const Index& names);
/// The exact float.
std::string literal(float value);
/// The type that kernels store such elements as.
std::string_view stored_type(DataType type);
/// The type that kernels compute them in.
std::string_view computed_type(DataType type);
/// The sum of each index times its stride, over axes that are longer than 1.
std::string offset_of(const Index& index, const Shape& shape, const Shape& strides);
/// Splits a row-major position over `axes` into those entries of `index`.
void unravel(const std::string& position, const Shape& shape, const std::vector<int>& axes, Index& index);
/// An element of the matrix numbered `batch`, in a stack of that shape.
Index matrix_index(const Shape& shape, const std::string& row, const std::string& column);
/// Statements that run a chain on the expressions in `registers`, and add their results' names to those.
std::string instructions_source(const Elementwise& chain, std::vector<std::string>& registers);
/// A call of one of functions.cuh.
std::string apply(Function function, const std::vector<std::string>& operands, float alpha, float beta);
/// A whole kernel, with `arguments` as its parameter of type `argument_type`, and `hints`.
std::string entry_point(std::string_view attributes, std::string_view argument_type, std::string_view body);
/// A whole kernel that makes and runs a `worker` of its arguments and its dynamic shared memory.
std::string shared_entry_point(int threads, int resident_blocks, int cluster_blocks,
                               std::string_view argument_type, std::string_view worker);
/// A struct's members: `kName` for each name.
std::string constants_source(std::initializer_list<std::pair<const char*, std::int64_t>> constants);

}  // namespace boxkiln::cuda
