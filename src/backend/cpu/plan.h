#pragma once

#include <functional>
#include <utility>

#include "backend/backend.h"
#include "backend/cpu/kernels/level_jobs.h"
#include "backend/cpu/view.h"

namespace boxkiln::cpu {

/// Part `index` of `count` of [0, size), cut at multiples of `unit`.
inline Interval share_of(Index size, Index index, Index count, Index unit = 1) {
  const Index units = ceil_div(size, unit);
  return {units * index / count * unit, std::min(units * (index + 1) / count * unit, size)};
}

/// One of the parts of a step, which may run side by side.
struct Task {
  std::byte* const* buffers;
  std::byte* scratch;  ///< The running thread's own.
  int index;
  int count;

  /// Null for a view of nothing.
  template <class T = float>
  T* data(const View& view) const {
    return view ? reinterpret_cast<T*>(buffers[view.buffer] + view.offset * size_of(view.element)) : nullptr;
  }
  /// Borrows a dense, row-major view.
  Tensor tensor(const View& view) const { return Tensor::borrow(view.element, view.shape, data<void>(view)); }
  /// A view of [N, C, H, W].
  Pictures pictures(const View& view) const {
    if (!view) return {};
    return {data(view), view.strides[0], view.strides[2], view.strides[3], view.strides[1]};
  }
  AnyPictures any_pictures(const View& view) const {
    if (!view) return {};
    const Index bytes = size_of(view.element);
    return {data<Byte>(view), view.element, view.strides[0] * bytes, view.strides[2] * bytes,
            view.strides[3] * bytes};
  }
  Interval share(Index size, Index unit = 1) const { return share_of(size, index, count, unit); }
};

struct Step {
  std::string tactic;
  std::vector<View> operands;  ///< All that it reads or writes.
  int tasks = 1;
  /// No result may depend on which thread runs a task.
  std::function<void(const Task&)> run;
  std::size_t scratch_bytes = 0;  ///< For each thread.
  /// Its one task starts threads of its own.
  bool is_threaded = false;
  std::int64_t multiply_adds = 0;
  Precision precision = Precision::fp32;
  std::string name;
  std::string op;
};

/// A constant, or a block of each runner's arena.
struct Buffer {
  Tensor constant;
  std::size_t bytes = 0;
};

/// Steps in the order in which they run. The inputs and outputs are dense and row-major.
struct Plan {
  int threads = 1;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<View> inputs;
  std::vector<View> outputs;
};

/// A cache line, and the widest vector.
inline constexpr std::size_t kAlignment = 64;

/// Aligned and filled with zeros.
std::shared_ptr<std::byte> allocate(std::size_t bytes);

Plan make_plan(const Graph& graph, const CompileOptions& options);

}  // namespace boxkiln::cpu
