#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "backend/cpu/builder.h"
#include "backend/cpu/openmp.h"
#include "base/fail.h"

// How a step calls oneDNN.
namespace boxkiln::cpu {

using Description = dnnl::memory::desc;

const dnnl::engine& cpu_engine();
dnnl::memory::data_type onednn_type(DataType element);
Description describe(const View& view);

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

/// One primitive and its arguments.
class Call {
 public:
  explicit Call(Builder& builder);

  /// Says whether oneDNN has all its functions. With `is_in_place` the output lies where the residual did.
  bool set_epilogue(const Epilogue& epilogue, const Description& residual, bool is_in_place);
  /// For a convolution of 8-bit data, after its epilogue.
  void set_levels(const Node& node, const LayerLevels& levels, Index groups);
  const dnnl::primitive_attr& attributes();

  /// Whether oneDNN found an implementation, and one that keeps within the workspace.
  bool can_run(const dnnl::primitive_desc& chosen) const;
  void bind(int argument, const Description& description, const View& view);
  /// Constant weights are put in the primitive's own layout now.
  void bind_packed(const Description& packed, const Description& plain, Tensor weights);
  void add_step(const dnnl::primitive_desc& chosen, Index multiply_adds,
                Precision precision = Precision::fp32);

  int residual_argument = 0;

 private:
  struct Argument {
    int argument;
    Description description;
    View view;
  };

  bool append(const Activation& activation);
  void append_linear(float scale, float shift);
  /// The argument that the next post-op takes, if it is binary.
  int next_operand() const;
  void bind_constant(int argument, const Tensor& tensor);
  void set_zero_point(int argument, int zero);

  Builder& builder_;
  dnnl::primitive_attr attributes_;
  dnnl::post_ops post_ops_;
  std::vector<Argument> arguments_;
};

}  // namespace boxkiln::cpu
