#include "profile.h"

#include "base/files.h"
#include "base/text.h"
#include "console.h"

namespace boxkiln::cli {
namespace {

Json step_json(const TimedStep& step) {
  Json json = to_json(step.info);
  json["ms"] = step.milliseconds;
  if (step.floor) {
    json["floor_ms"] = step.floor->milliseconds;
    json["over_floor"] = step.milliseconds / step.floor->milliseconds;
    json["bound"] = step.floor->bound;
  }
  return json;
}

std::vector<std::string> row_of(const TimedStep& step, double total) {
  const std::optional<Floor>& floor = step.floor;
  return {text("{:8.4f}", step.milliseconds),
          text("{:5.1f}%", 100 * step.milliseconds / total),
          floor ? text("{:8.4f}", floor->milliseconds) : "",
          floor ? text("{:7.1f}x", step.milliseconds / floor->milliseconds) : "",
          floor ? std::string(floor->bound) : "",
          step.info.name,
          step.info.op,
          step.info.tactic,
          step.info.precision};
}

}  // namespace

void print_profile(const BenchResult& result) {
  TimedStep all{{.name = "all steps, timed one by one"}};
  for (const TimedStep& step : result.steps) {
    all.milliseconds += step.milliseconds;
    if (step.floor) all.floor = {all.floor.value_or(Floor{}).milliseconds + step.floor->milliseconds};
  }
  Table rows{{"      ms", " share", "floor ms", "distance", "bound", "step", "op", "tactic", "precision"}};
  for (const TimedStep& step : result.steps) rows.push_back(row_of(step, all.milliseconds));
  rows.push_back(row_of(all, all.milliseconds));
  print_table(rows);
  if (const std::optional<PeakRates>& peaks = result.peaks) {
    std::string others;
    if (peaks->fp16 > peaks->fp32)
      others = text(", {:.0f} in tf32, {:.0f} in fp16", peaks->tf32 / 1e9, peaks->fp16 / 1e9);
    if (peaks->int8 > 0) others += text(", {:.0f} in int8", peaks->int8 / 1e9);
    print(text("floors from peaks of {:.0f} GB/s, and {:.0f} billion multiply-adds a second in fp32{}",
               peaks->bytes / 1e9, peaks->fp32 / 1e9, others));
  } else {
    print("no floors: this device's peak rates are not known");
  }
}

void add_profile(const BenchResult& result, Json& report) {
  if (const std::optional<PeakRates>& peaks = result.peaks) {
    report["peaks"] = {
        {"bytes_per_s", peaks->bytes},
        {"multiply_adds_per_s", {{"fp32", peaks->fp32}, {"tf32", peaks->tf32}, {"fp16", peaks->fp16}}}};
    if (peaks->int8 > 0) report["peaks"]["multiply_adds_per_s"]["int8"] = peaks->int8;
  }
  report["steps"] = Json::array();
  for (const TimedStep& step : result.steps) report["steps"].push_back(step_json(step));
}

void write_trace(const std::string& path, const BenchResult& result, const std::string& title) {
  Json events = Json::array();
  const auto add = [&](Json event) {
    event["pid"] = event["tid"] = 1;
    events.push_back(std::move(event));
  };
  add({{"ph", "M"}, {"name", "process_name"}, {"args", {{"name", title}}}});
  add({{"ph", "M"}, {"name", "thread_name"}, {"args", {{"name", "steps, laid end to end"}}}});
  // In whole nanoseconds, or a viewer's rounding would make neighbours overlap.
  std::int64_t start = 0;
  for (const TimedStep& step : result.steps) {
    const auto duration = static_cast<std::int64_t>(1e6 * step.milliseconds);
    add({{"ph", "X"},
         {"name", step.info.name},
         {"cat", step.info.op},
         {"ts", start / 1e3},
         {"dur", duration / 1e3},
         {"args", step_json(step)}});
    start += duration;
  }
  write_file(path, to_line({{"displayTimeUnit", "ns"}, {"traceEvents", events}}) + "\n");
}

}  // namespace boxkiln::cli
