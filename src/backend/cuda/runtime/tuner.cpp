#include "backend/cuda/runtime/tuner.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "backend/cuda/libraries/libraries.h"
#include "backend/cuda/plan/fusions.h"
#include "backend/cuda/runtime/tactic_jobs.h"
#include "backend/cuda/runtime/trials.h"
#include "base/fail.h"
#include "base/files.h"

namespace boxkiln::cuda {
namespace {

constexpr std::size_t kMostRunnersUp = 4;

/// The tactics left in the running for the steps that do the same work.
using Contest = std::vector<TacticPointer>;

/// A library takes time to load, and its kernels neither start early nor follow hints, so it must win
/// clearly.
double handicapped(const Timing& timing) {
  constexpr double kLibraryHandicap = 1.03;
  return timing.milliseconds * (timing.tactic->uses_library() ? kLibraryHandicap : 1);
}

std::string cubin_key(const Kernel& kernel) {
  return "cubin/" + hash_of(kernel.source);
}

class Tuner {
 public:
  Tuner(const Device& device, Plan& plan, const CompileOptions& options, PlanStore& store)
      : device_(device), plan_(plan), options_(options), store_(store) {}

  std::vector<TacticPointer> run(const PlanTimer& time_plan) {
    apply_fusions(plan_, fusion_gains());
    for (const Step& step : plan_.steps) enter(step);
    make_tactics();
    decide_steps();
    std::vector<TacticPointer> chosen;
    for (const Step& step : plan_.steps) chosen.push_back(contest_of(step)[0]);
    hold_runoffs(runoffs(), time_plan, chosen);
    for (std::size_t index = 0; index < chosen.size(); ++index) {
      const Step& step = plan_.steps[index];
      if (chosen[index] != contest_of(step)[0]) {
        trace_tuning(step.info.name, chosen[index]->name(), "faster among its neighbours");
        crown(step, chosen[index]);
      }
      const auto kernel = std::ranges::find(step.kernels, chosen[index]->name(), &Kernel::name);
      if (kernel != step.kernels.end() && !store_.find(cubin_key(*kernel)))
        store_.put(cubin_key(*kernel), chosen[index]->save());
    }
    return chosen;
  }

 private:
  bool uses_libraries() const { return options_.tactics == Tactics::all; }

  std::string key_of(const Step& step) const {
    return text("tactic/{}/{}/{}/{}", hash_of(step.kernels[0].source), name_of(options_.precision),
                options_.workspace_bytes, uses_libraries() ? "all" : "own");
  }
  std::string gain_key(const Fusion& fusion) const { return "gain/" + key_of(fusion.step); }
  Contest& contest_of(const Step& step) { return contests_[key_of(step)]; }

  void report(std::string_view stage, std::size_t done, std::size_t total) const {
    if (trials_ && options_.progress)
      options_.progress(stage, static_cast<int>(done), static_cast<int>(total));
  }

  /// Nanoseconds that each fusion saves. One that was never timed saves none.
  std::vector<double> fusion_gains() {
    std::vector<const Fusion*> untimed;
    for (const Fusion& fusion : plan_.fusions) {
      if (options_.tune && !store_.find(gain_key(fusion))) untimed.push_back(&fusion);
    }
    if (!untimed.empty()) {
      for (const Step& step : plan_.steps) enter(step);
      for (const Fusion* fusion : untimed) enter(fusion->step);
      make_tactics();
      decide_steps();
    }
    for (std::size_t done = 0; done < untimed.size(); ++done) {
      const Fusion& fusion = *untimed[done];
      if (!store_.find(gain_key(fusion)))
        with_subject(text("node '{}'", fusion.step.info.name), [&] { decide(fusion); });
      report("Timing fusions", done + 1, untimed.size());
    }
    std::vector<double> gains(plan_.fusions.size());
    for (std::size_t index = 0; index < gains.size(); ++index) {
      const std::string stored = store_.find(gain_key(plan_.fusions[index])).value_or("");
      std::from_chars(stored.data(), stored.data() + stored.size(), gains[index]);
    }
    return gains;
  }

  void enter(const Step& step, const Kernel& kernel) {
    if (std::optional<std::string> cubin = store_.find(cubin_key(kernel))) {
      contest_of(step).push_back(kernel_tactic(device_, kernel, std::move(*cubin)));
    } else {
      jobs_.push_back({&step, &kernel});
    }
  }

  /// A stored choice is the tactic's name, and after a newline whatever a library needs to restore it.
  bool enter_stored(const Step& step, const std::string& choice) {
    const std::size_t end = std::min(choice.find('\n'), choice.size());
    const auto kernel = std::ranges::find(step.kernels, choice.substr(0, end), &Kernel::name);
    if (kernel != step.kernels.end()) {
      enter(step, *kernel);
      return true;
    }
    if (end == choice.size()) return false;
    TacticPointer restored =
        restore_library_tactic(device_, step, choice.substr(0, end), choice.substr(end + 1));
    if (restored) contest_of(step).push_back(restored);
    return restored != nullptr;
  }

  void enter(const Step& step) {
    if (!contests_.try_emplace(key_of(step)).second) return;
    if (step.plugin) return contest_of(step).push_back(plugin_tactic(*step.plugin));
    const bool has_rivals =
        step.kernels.size() > 1 || (uses_libraries() && (step.convolution || step.product));
    if (has_rivals) {
      const std::optional<std::string> choice = store_.find(key_of(step));
      if (choice && enter_stored(step, *choice)) return;
    }
    if (!has_rivals || !options_.tune) return enter(step, step.kernels[0]);
    for (const Kernel& kernel : step.kernels) enter(step, kernel);
    if (!uses_libraries()) return;
    LibraryTactics rivals = library_tactics(device_, step, options_.workspace_bytes);
    for (const std::string& fault : rivals.faults) {
      if (faults_told_.insert(fault).second && options_.notice)
        options_.notice(text("planning without a library, so some layers may be slower: {}", fault));
    }
    for (TacticMaker& make : rivals.makers) jobs_.push_back({&step, nullptr, std::move(make)});
  }

  void make_tactics() {
    const std::vector<TacticPointer> made = run_jobs(device_, jobs_, options_);
    for (std::size_t index = 0; index < made.size(); ++index) {
      if (made[index]) contest_of(*jobs_[index].step).push_back(made[index]);
    }
    jobs_.clear();
  }

  const Trials& trials() { return trials_ ? *trials_ : trials_.emplace(device_); }

  void crown(const Step& step, const TacticPointer& winner) {
    contest_of(step) = {winner};
    store_.put(key_of(step), winner->name() + (winner->uses_library() ? "\n" + winner->save() : ""));
  }

  /// Crowns the fastest, and keeps those of our kernels that come close.
  void rank(const Step& step, std::vector<Timing> timed) {
    std::ranges::sort(timed, {}, handicapped);
    crown(step, timed[0].tactic);
    std::vector<TacticPointer>& close = runners_up_[key_of(step)];
    for (const Timing& timing : std::span(timed).subspan(1)) {
      if (close.size() < kMostRunnersUp && !timing.tactic->uses_library() &&
          timing.milliseconds < kCloseEnough * timed[0].milliseconds)
        close.push_back(timing.tactic);
    }
  }

  std::vector<Runoff> runoffs() const {
    std::map<std::string, Runoff> by_key;
    for (int index = 0; index < plan_.steps.size(); ++index) {
      const auto close = runners_up_.find(key_of(plan_.steps[index]));
      if (close == runners_up_.end() || close->second.empty()) continue;
      by_key[close->first].rivals = close->second;
      by_key[close->first].steps.push_back(index);
    }
    std::vector<Runoff> all;
    for (auto& [key, runoff] : by_key) all.push_back(std::move(runoff));
    return all;
  }

  void decide_steps() {
    for (std::size_t index = 0; index < plan_.steps.size(); ++index) {
      const Step& step = plan_.steps[index];
      if (contest_of(step).size() > 1) {
        with_subject(text("node '{}'", step.info.name),
                     [&] { rank(step, trials().time(plan_, step, contest_of(step), false)); });
      }
      report("Timing tactics", index + 1, plan_.steps.size());
    }
  }

  /// The fusion's kernels are checked and timed against its parts' winners, run one after the other.
  void decide(const Fusion& fusion) {
    Step both{fusion.step.info, fusion.step.arguments};
    std::vector<ChainLink> links;
    for (const int part : fusion.parts) {
      const Step& step = plan_.steps[part];
      links.push_back({contest_of(step)[0], static_cast<int>(both.arguments.size())});
      both.arguments.insert(both.arguments.end(), step.arguments.begin(), step.arguments.end());
    }
    Contest rivals = contest_of(fusion.step);
    rivals.insert(rivals.begin(), chain_tactic(std::move(links)));
    const std::vector<Timing> timed = trials().time(plan_, both, rivals, true);
    const auto best = std::ranges::min_element(timed.begin() + 1, timed.end(), {}, &Timing::milliseconds);
    if (best != timed.end()) rank(fusion.step, {timed.begin() + 1, timed.end()});
    const double gain = best != timed.end() ? timed[0].milliseconds - best->milliseconds : 0;
    store_.put(gain_key(fusion), text("{:.0f}", gain * 1e6));
  }

  const Device& device_;
  Plan& plan_;
  const CompileOptions& options_;
  PlanStore& store_;
  std::map<std::string, Contest> contests_;
  std::map<std::string, std::vector<TacticPointer>> runners_up_;
  std::set<std::string> faults_told_;
  std::vector<TacticJob> jobs_;
  std::optional<Trials> trials_;
};

}  // namespace

std::vector<TacticPointer> choose_tactics(const Device& device, Plan& plan, const CompileOptions& options,
                                          PlanStore& store, const PlanTimer& time_plan) {
  return Tuner(device, plan, options, store).run(time_plan);
}

}  // namespace boxkiln::cuda
