#include "backend/cuda/runtime/tactic_jobs.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "backend/cuda/runtime/compiler_process.h"
#include "base/cores.h"
#include "base/fail.h"

namespace boxkiln::cuda {
namespace {

/// Fewer kernels than this for each helper process are not worth its start.
constexpr int kLeastKernelsEach = 3;
constexpr int kMostWorkers = 32;

TacticPointer run_job(const Device& device, const TacticJob& job, CompilerProcess* helper) {
  const DeviceScope scope(device);
  return with_subject(text("node '{}'", job.step->info.name), [&] {
    if (job.kernel == nullptr) return job.make();
    return kernel_tactic(device, *job.kernel,
                         helper != nullptr ? helper->compile(job.kernel->source, device.target) : "");
  });
}

}  // namespace

std::vector<TacticPointer> run_jobs(const Device& device, const std::vector<TacticJob>& jobs,
                                    const CompileOptions& options) {
  const int total = static_cast<int>(jobs.size());
  const auto report = [&](int done) {
    if (options.progress && total > 0) options.progress("Compiling kernels", done, total);
  };
  std::vector<TacticPointer> made(total);
  std::vector<std::exception_ptr> failures(total);
  std::atomic<int> next = 0;
  // Only the calling thread reports progress.
  const auto work = [&](bool is_caller) {
    CompilerProcess helper;
    for (int index = next++; index < total; index = next++) {
      if (is_caller) report(index);
      try {
        made[index] = run_job(device, jobs[index], is_caller ? nullptr : &helper);
      } catch (...) {
        failures[index] = std::current_exception();
      }
    }
  };
  {
    const int cores = options.threads > 0 ? options.threads : available_cores();
    std::vector<std::jthread> workers;
    for (int worker = 1; worker < std::min({cores, total / kLeastKernelsEach, kMostWorkers}); ++worker)
      workers.emplace_back(work, false);
    try {
      work(true);
    } catch (...) {
      // The progress callback has cancelled the build, so the helpers must take no more.
      next = total;
      throw;
    }
  }
  report(total);
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
  return made;
}

}  // namespace boxkiln::cuda
