#include "backend/cuda/runtime/tuner.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <thread>

#include "backend/cuda/libraries/libraries.h"
#include "backend/cuda/runtime/compiler_process.h"
#include "backend/cuda/runtime/trials.h"
#include "base/fail.h"
#include "base/files.h"

namespace boxkiln::cuda {
namespace {

/// The steps that do the same work, and the tactics left in the running for them.
struct Contest {
  const Step* step = nullptr;
  std::string key;
  std::vector<TacticPointer> tactics;
};

/// Fewer kernels than this for each helper process are not worth its start.
constexpr int kLeastKernelsEach = 3;

/// Makes one of our kernels, or else a library's tactic.
struct Job {
  Contest* contest;
  const Kernel* kernel;
  TacticMaker make;
  TacticPointer made;
  std::exception_ptr failure;
};

std::string cubin_key(const Kernel& kernel) {
  return "cubin/" + hash_of(kernel.source);
}

class Tuner {
 public:
  Tuner(const Device& device, const Plan& plan, const CompileOptions& options, PlanStore& store)
      : device_(device), plan_(plan), options_(options), store_(store) {}

  std::vector<TacticPointer> run() {
    std::vector<Contest*> of_step;
    for (const Step& step : plan_.steps) {
      const std::string key =
          text("tactic/{}/{}/{}/{}", hash_of(step.kernels[0].source), name_of(options_.precision),
               options_.workspace_bytes, uses_libraries() ? "all" : "own");
      const auto [entry, is_new] = contests_.try_emplace(key, Contest{&step, key});
      if (is_new) enter(entry->second);
      of_step.push_back(&entry->second);
    }
    make_tactics();
    int done = 0;
    for (auto& [key, contest] : contests_) {
      Contest& current = contest;
      with_subject(text("node '{}'", contest.step->info.name), [&] { decide(current); });
      ++done;
      if (trials_) report("Timing tactics", done, contests_.size());
    }
    std::vector<TacticPointer> chosen;
    for (const Contest* contest : of_step) chosen.push_back(contest->tactics[0]);
    return chosen;
  }

 private:
  bool uses_libraries() const { return options_.tactics == Tactics::all; }

  void report(std::string_view stage, int done, int total) const {
    if (options_.progress) options_.progress(stage, done, total);
  }

  void enter(Contest& contest, const Kernel& kernel) {
    if (std::optional<std::string> cubin = store_.find(cubin_key(kernel))) {
      contest.tactics.push_back(kernel_tactic(device_, kernel, std::move(*cubin)));
    } else {
      jobs_.push_back({&contest, &kernel});
    }
  }

  /// A stored choice is the tactic's name, and after a newline whatever a library needs to restore it.
  bool enter_stored(Contest& contest, const std::string& choice) {
    const std::size_t end = std::min(choice.find('\n'), choice.size());
    const std::vector<Kernel>& kernels = contest.step->kernels;
    const auto kernel = std::ranges::find(kernels, choice.substr(0, end), &Kernel::name);
    if (kernel != kernels.end()) {
      enter(contest, *kernel);
      return true;
    }
    if (end == choice.size()) return false;
    TacticPointer restored =
        restore_library_tactic(device_, *contest.step, choice.substr(0, end), choice.substr(end + 1));
    if (restored) contest.tactics.push_back(restored);
    return restored != nullptr;
  }

  void enter(Contest& contest) {
    const Step& step = *contest.step;
    if (step.plugin) return contest.tactics.push_back(plugin_tactic(*step.plugin));
    const bool has_rivals =
        step.kernels.size() > 1 || (uses_libraries() && (step.convolution || step.product));
    if (has_rivals) {
      const std::optional<std::string> choice = store_.find(contest.key);
      if (choice && enter_stored(contest, *choice)) return;
    }
    if (!has_rivals || !options_.tune) return enter(contest, step.kernels[0]);
    for (const Kernel& kernel : step.kernels) enter(contest, kernel);
    if (!uses_libraries()) return;
    for (TacticMaker& make : library_tactics(device_, step, options_.workspace_bytes)) {
      jobs_.push_back({&contest, nullptr, std::move(make)});
    }
  }

  void run_job(Job& job, CompilerProcess* helper) const {
    try {
      const DeviceScope scope(device_);
      job.made = with_subject(text("node '{}'", job.contest->step->info.name), [&] {
        if (job.kernel == nullptr) return job.make();
        return kernel_tactic(device_, *job.kernel,
                             helper != nullptr ? helper->compile(job.kernel->source, device_.target) : "");
      });
    } catch (...) {
      job.failure = std::current_exception();
    }
  }

  /// Compiling takes most of a build, so it uses every core. Only the calling thread reports progress.
  void make_tactics() {
    std::atomic<int> next = 0;
    const int total = static_cast<int>(jobs_.size());
    const auto work = [&](bool is_caller) {
      CompilerProcess helper;
      for (int index = next++; index < total; index = next++) {
        if (is_caller) report("Compiling kernels", index, total);
        run_job(jobs_[index], is_caller ? nullptr : &helper);
      }
    };
    {
      const int cores =
          options_.threads > 0 ? options_.threads : static_cast<int>(std::thread::hardware_concurrency());
      std::vector<std::jthread> workers;
      for (int worker = 1; worker < std::min({cores, total / kLeastKernelsEach, 32}); ++worker)
        workers.emplace_back(work, false);
      work(true);
    }
    if (total > 0) report("Compiling kernels", total, total);
    for (Job& job : jobs_) {
      if (job.failure) std::rethrow_exception(job.failure);
      if (job.made) job.contest->tactics.push_back(std::move(job.made));
    }
  }

  void decide(Contest& contest) {
    const Step& step = *contest.step;
    if (contest.tactics.size() > 1) {
      if (!trials_) trials_.emplace(device_);
      contest.tactics = {trials_->fastest(plan_, step, contest.tactics)};
      const Tactic& winner = *contest.tactics[0];
      store_.put(contest.key, winner.name() + (winner.uses_library() ? "\n" + winner.save() : ""));
    }
    const auto kernel = std::ranges::find(step.kernels, contest.tactics[0]->name(), &Kernel::name);
    if (kernel != step.kernels.end() && !store_.find(cubin_key(*kernel))) {
      store_.put(cubin_key(*kernel), contest.tactics[0]->save());
    }
  }

  const Device& device_;
  const Plan& plan_;
  const CompileOptions& options_;
  PlanStore& store_;
  std::map<std::string, Contest> contests_;
  std::vector<Job> jobs_;
  std::optional<Trials> trials_;
};

}  // namespace

std::vector<TacticPointer> choose_tactics(const Device& device, const Plan& plan,
                                          const CompileOptions& options, PlanStore& store) {
  return Tuner(device, plan, options, store).run();
}

}  // namespace boxkiln::cuda
