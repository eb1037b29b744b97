#include <algorithm>

#include "../command.h"
#include "../console.h"
#include "../json.h"
#include "base/fail.h"
#include "base/version.h"
#include "checks.h"
#include "isolation.h"

namespace boxkiln::cli {
namespace {

struct Result {
  Check check;
  Finding finding;
  std::string problem;  ///< Empty if it was found.

  bool found() const { return problem.empty(); }
};

Result try_out(const Check& check) {
  try {
    const std::string answer = run_isolated([&] {
      const Finding finding = check.find();
      return finding.version + '\n' + finding.path;
    });
    const std::size_t gap = answer.find('\n');
    return {check, {answer.substr(0, gap), answer.substr(gap + 1)}};
  } catch (const Error& error) {
    std::string problem = error.what();
    const std::string advice = "; " + check.remedy;
    if (problem.ends_with(advice)) problem.resize(problem.size() - advice.size());
    return {check, {}, problem};
  }
}

std::vector<Result> try_out(const std::vector<Check>& checks) {
  std::vector<Result> results;
  for (const Check& check : checks) results.push_back(try_out(check));
  return results;
}

Json or_null(const std::string& value) {
  return value.empty() ? Json() : Json(value);
}

Json devices_json(const std::vector<Result>& results) {
  Json list = Json::array();
  for (const Result& result : results) {
    list.push_back({{"id", result.check.name},
                    {"found", result.found()},
                    {"name", or_null(result.finding.version)},
                    {"problem", or_null(result.problem)}});
  }
  return list;
}

Json components_json(const std::vector<Result>& results) {
  Json list = Json::array();
  for (const Result& result : results) {
    list.push_back({{"name", result.check.name},
                    {"found", result.found()},
                    {"version", or_null(result.finding.version)},
                    {"path", or_null(result.finding.path)},
                    {"needed_for", result.check.needed_for},
                    {"problem", or_null(result.problem)},
                    {"remedy", or_null(result.found() ? "" : result.check.remedy)}});
  }
  return list;
}

void print_report(const std::vector<Result>& devices, const std::vector<Result>& components) {
  print(text("Boxkiln {} (build {})\n\nDevices", version(), build_id()));
  Table rows;
  for (const Result& device : devices)
    rows.push_back(
        {device.check.name, device.found() ? device.finding.version : "unavailable: " + device.problem});
  print_table(rows);

  print("\nFound");
  rows.clear();
  for (const Result& component : components) {
    if (component.found())
      rows.push_back({component.check.name, component.finding.version, component.finding.path});
  }
  print_table(rows);

  if (!std::ranges::all_of(components, &Result::found)) print("\nMissing");
  for (const Result& component : components) {
    if (component.found()) continue;
    print(text("  {}, needed for {}\n    Cause: {}", component.check.name, component.check.needed_for,
               component.problem));
    if (!component.check.remedy.empty()) print("    To get it: " + component.check.remedy);
  }
}

class Doctor final : public Command {
 public:
  void declare(Arguments& arguments) override { arguments.flag("--json", json_, "Print JSON"); }

  ExitStatus run() override {
    const std::vector<Result> devices = try_out(device_checks());
    const std::vector<Result> components = try_out(component_checks());
    if (json_) {
      print_json({{"version", version()},
                  {"build", build_id()},
                  {"devices", devices_json(devices)},
                  {"components", components_json(components)}});
    } else {
      print_report(devices, components);
    }
    return std::ranges::any_of(devices, &Result::found) ? kSuccess : kCheckFailed;
  }

 private:
  bool json_ = false;
};

}  // namespace

CommandEntry doctor_command() {
  return {"doctor", "Say which devices and libraries were found, and how to get the rest",
          std::make_unique<Doctor>()};
}

}  // namespace boxkiln::cli
