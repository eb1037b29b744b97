#include "backend/cuda/plan/schedule.h"

#include <algorithm>
#include <set>

#include "backend/memory_planner.h"

namespace boxkiln::cuda {
namespace {

constexpr std::size_t kAlignment = 256;
/// Smaller ones stay as they are from run to run, so that they need not be uploaded again.
constexpr std::size_t kLeastOverwrittenInput = 65536;
constexpr std::size_t kLeastLargeResult = 8 << 20;

bool is_large(const Plan& plan, const Step& step) {
  return std::ranges::any_of(step.arguments, [&](const Argument& argument) {
    return argument.written && plan.buffers[argument.buffer].bytes >= kLeastLargeResult;
  });
}

/// Every element is written once, so a step only waits for the earlier writers of what it reads.
std::vector<std::vector<int>> find_dependencies(const Plan& plan, Order order) {
  const std::size_t count = plan.steps.size();
  std::vector<std::vector<int>> writers(plan.buffers.size());
  std::vector<std::vector<int>> waits_for(count);
  std::vector<std::vector<bool>> follows(count, std::vector<bool>(count));
  int last_in_turn = -1;
  for (int step = 0; step < count; ++step) {
    std::set<int, std::greater<>> latest_first;
    if (order == Order::chain || (order == Order::small_branches && is_large(plan, plan.steps[step]))) {
      if (last_in_turn >= 0) latest_first.insert(last_in_turn);
      last_in_turn = step;
    }
    for (const Argument& argument : plan.steps[step].arguments) {
      if (!argument.written)
        latest_first.insert(writers[argument.buffer].begin(), writers[argument.buffer].end());
    }
    for (const int earlier : latest_first) {
      if (follows[step][earlier]) continue;
      waits_for[step].push_back(earlier);
      follows[step][earlier] = true;
      for (int other = 0; other < earlier; ++other) {
        if (follows[earlier][other]) follows[step][other] = true;
      }
    }
    for (const Argument& argument : plan.steps[step].arguments) {
      if (argument.written) writers[argument.buffer].push_back(step);
    }
  }
  return waits_for;
}

void bound_scratch(Schedule& schedule, const std::vector<std::size_t>& workspace_bytes,
                   std::size_t most_bytes) {
  std::vector<BufferUse> uses;
  for (int step = 0; step < workspace_bytes.size(); ++step) {
    if (workspace_bytes[step] > 0) uses.push_back({workspace_bytes[step], {step}});
  }
  schedule.scratch_bytes = plan_arena(uses, schedule.waits_for, 1).bytes;
  if (schedule.scratch_bytes <= most_bytes) return;
  for (std::size_t index = 1; index < uses.size(); ++index) {
    std::vector<int>& waits_for = schedule.waits_for[uses[index].steps[0]];
    const int earlier = uses[index - 1].steps[0];
    if (std::ranges::count(waits_for, earlier) == 0) waits_for.push_back(earlier);
  }
  schedule.scratch_bytes = std::ranges::max(workspace_bytes);
}

/// The order of the steps, numbered from 1, between the upload and the download.
std::vector<std::vector<int>> with_transfers(const std::vector<std::vector<int>>& waits_for) {
  std::vector<std::vector<int>> order(waits_for.size() + 2, {0});
  order.front().clear();
  for (int step = 0; step < waits_for.size(); ++step) {
    for (const int earlier : waits_for[step]) order[step + 1].push_back(earlier + 1);
    order.back().push_back(step + 1);
  }
  return order;
}

}  // namespace

bool Schedule::has_branches() const {
  for (int step = 1; step < waits_for.size(); ++step) {
    if (std::ranges::count(waits_for[step], step - 1) == 0) return true;
  }
  return false;
}

Schedule make_schedule(const Plan& plan, const std::vector<std::size_t>& workspace_bytes,
                       std::size_t most_scratch_bytes, Order order) {
  const std::size_t buffers = plan.buffers.size();
  Schedule schedule{find_dependencies(plan, order), std::vector<std::size_t>(buffers),
                    std::vector<bool>(buffers)};
  bound_scratch(schedule, workspace_bytes, most_scratch_bytes);
  std::vector<BufferUse> uses(buffers);
  const int steps = static_cast<int>(plan.steps.size());
  for (int step = 0; step < steps; ++step) {
    for (const Argument& argument : plan.steps[step].arguments)
      uses[argument.buffer].steps.push_back(step + 1);
    uses.push_back({workspace_bytes[step], {step + 1}});
  }
  BufferUse outputs{0, {steps + 1}};
  for (std::size_t index = 0; index < buffers; ++index) {
    const Buffer& buffer = plan.buffers[index];
    BufferUse& use = uses[index];
    const bool overwritten = buffer.space == Space::input && buffer.bytes >= kLeastOverwrittenInput;
    const Space space = schedule.spaces.emplace_back(overwritten ? Space::arena : buffer.space);
    if (overwritten) use.steps.push_back(0);
    if (space == Space::output) outputs.steps.insert(outputs.steps.end(), use.steps.begin(), use.steps.end());
    schedule.used[index] = (space != Space::arena && space != Space::constant) || !use.steps.empty();
    if (!schedule.used[index]) continue;
    if (space == Space::arena) {
      use.bytes = buffer.bytes;
    } else {
      std::size_t& end = schedule.bytes[static_cast<int>(space)];
      schedule.offsets[index] = end;
      end += round_up(buffer.bytes, kAlignment);
    }
  }
  outputs.bytes = schedule.bytes_of(Space::output);
  uses.push_back(outputs);

  const ArenaPlan arena = plan_arena(uses, with_transfers(schedule.waits_for), kAlignment);
  schedule.bytes[static_cast<int>(Space::arena)] = arena.bytes;
  schedule.workspace_offsets.assign(arena.offsets.begin() + buffers, arena.offsets.end() - 1);
  schedule.outputs_offset = arena.offsets.back();
  for (std::size_t index = 0; index < buffers; ++index) {
    if (schedule.spaces[index] == Space::arena) schedule.offsets[index] = arena.offsets[index];
  }
  return schedule;
}

}  // namespace boxkiln::cuda
