#include "engine/segmented_program.h"

#include <algorithm>

#include "base/fail.h"
#include "engine/timing.h"

namespace boxkiln {
namespace {

struct SegmentedProgram final : Program {
  std::vector<StepInfo> steps() const override { return step_list; }
  std::size_t arena_bytes() const override {
    std::size_t bytes = 0;
    for (const ProgramStage& stage : stages) bytes += stage.program ? stage.program->arena_bytes() : 0;
    return bytes;
  }
  std::size_t scratch_bytes() const override {
    std::size_t bytes = 0;
    for (const ProgramStage& stage : stages)
      bytes = std::max(bytes, stage.program ? stage.program->scratch_bytes() : 0);
    return bytes;
  }
  std::unique_ptr<Runner> make_runner() const override;

  std::vector<ProgramStage> stages;
  std::vector<StepInfo> step_list;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  /// By value; only those that the host needs, so that the weights a device has packed can be freed.
  std::vector<Tensor> constants;
};

class SegmentedRunner final : public Runner {
 public:
  explicit SegmentedRunner(std::shared_ptr<const SegmentedProgram> program)
      : program_(std::move(program)), tensors_(program_->constants) {
    for (const ProgramStage& stage : stages())
      runners_.push_back(stage.program ? stage.program->make_runner() : nullptr);
  }

  std::vector<Tensor> run(Tensors inputs) override {
    keep_inputs(inputs);
    run_stages();
    return gather(program_->outputs);
  }

  /// A lone device stage is here only because some output is an input, a constant or another output.
  std::optional<std::vector<Tensor>> enqueue(Tensors inputs, void* stream) override {
    if (runners_.size() != 1 || !runners_[0]) return {};
    keep_inputs(inputs);
    const Node& node = stages()[0].node;
    std::optional<std::vector<Tensor>> results = runners_[0]->enqueue(gather(node.inputs), stream);
    if (!results) return {};
    keep_results(node, std::move(*results));
    return gather(program_->outputs);
  }

  std::optional<std::string> take_fault() override {
    return runners_.size() == 1 && runners_[0] ? runners_[0]->take_fault() : std::nullopt;
  }

  void stage(std::span<Frame> frames) override {
    for (std::size_t index = 0; index < stages().size(); ++index) {
      if (stages()[index].reads_images) return runners_[index]->stage(frames);
    }
  }

  std::vector<double> time(int repeats) override {
    if (runners_.size() == 1 && runners_[0]) return runners_[0]->time(repeats);
    // Data cannot stay on the device when the host has a part, so its transfers count.
    return time_calls(repeats, [&] { run_stages(); });
  }

  std::vector<double> profile(int repeats) override {
    std::vector<double> milliseconds;
    for (std::size_t index = 0; index < stages().size(); ++index) {
      if (runners_[index]) {
        for (const double step : runners_[index]->profile(repeats)) milliseconds.push_back(step);
      } else {
        milliseconds.push_back(percentile(time_calls(repeats, [&] { run_stage(index); }), 0.5));
      }
    }
    return milliseconds;
  }

 private:
  const std::vector<ProgramStage>& stages() const { return program_->stages; }

  std::vector<Tensor> gather(const std::vector<ValueId>& values) const {
    std::vector<Tensor> found;
    for (const ValueId value : values) found.push_back(value == kNoValue ? Tensor() : tensors_[value]);
    return found;
  }

  void keep_inputs(Tensors inputs) {
    if (inputs.size() != program_->inputs.size()) {
      fail_input("the model takes {} inputs, but got {}", program_->inputs.size(), inputs.size());
    }
    for (std::size_t index = 0; index < inputs.size(); ++index)
      tensors_[program_->inputs[index]] = inputs[index];
  }

  void run_stages() {
    for (std::size_t index = 0; index < stages().size(); ++index) run_stage(index);
  }

  void run_stage(std::size_t index) {
    const Node& node = stages()[index].node;
    const std::vector<Tensor> arguments = gather(node.inputs);
    std::vector<Tensor> results =
        runners_[index] ? runners_[index]->run(arguments)
                        : with_subject(node.label(), [&] { return node.op->evaluate(arguments); });
    keep_results(node, std::move(results));
  }

  void keep_results(const Node& node, std::vector<Tensor> results) {
    for (std::size_t output = 0; output < node.outputs.size(); ++output) {
      if (node.outputs[output] == kNoValue) continue;
      if (output >= results.size()) fail_input("node '{}': it has no output {}", node.name, output);
      tensors_[node.outputs[output]] = std::move(results[output]);
    }
  }

  std::shared_ptr<const SegmentedProgram> program_;
  std::vector<std::unique_ptr<Runner>> runners_;
  std::vector<Tensor> tensors_;
};

std::unique_ptr<Runner> SegmentedProgram::make_runner() const {
  return std::make_unique<SegmentedRunner>(
      std::static_pointer_cast<const SegmentedProgram>(shared_from_this()));
}

}  // namespace

std::shared_ptr<const Program> join_stages(const Graph& graph, std::vector<ProgramStage> stages) {
  auto program = std::make_shared<SegmentedProgram>();
  program->constants.resize(graph.values.size());
  const auto keep_constants = [&](const std::vector<ValueId>& values) {
    for (const ValueId value : values) {
      if (const Tensor* constant = graph.constant(value)) program->constants[value] = *constant;
    }
  };
  for (const Port& port : graph.inputs) program->inputs.push_back(port.value);
  for (const Port& port : graph.outputs) program->outputs.push_back(port.value);
  keep_constants(program->outputs);
  for (const ProgramStage& stage : stages) {
    keep_constants(stage.node.inputs);
    if (stage.program) {
      for (StepInfo& step : stage.program->steps()) program->step_list.push_back(std::move(step));
    } else {
      program->step_list.push_back({stage.node.name, std::string(stage.node.op->kind()),
                                    std::string(kHostTactic), std::string(name_of(Precision::fp32))});
    }
  }
  program->stages = std::move(stages);
  return program;
}

}  // namespace boxkiln
