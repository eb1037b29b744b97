#include <algorithm>
#include <utility>

#include "backend/queue.h"
#include "base/fail.h"
#include "engine/buffers_state.h"
#include "engine/engine_state.h"

namespace boxkiln {
namespace {

constexpr std::size_t kRunnersKept = 4;

/// One call's work on a stream. It is marked even if the call fails halfway, so that waiting covers it.
class Turn {
 public:
  Turn(Queue& queue, void* stream) : queue_(queue) { queue.begin(stream); }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { queue_.end(); }

 private:
  Queue& queue_;
};

std::vector<Tensor> borrow_all(std::span<const DeviceTensor> tensors, const char* role) {
  std::vector<Tensor> borrowed;
  for (const DeviceTensor& tensor : tensors) {
    with_subject(text("{} {}", role, borrowed.size()), [&] {
      borrowed.push_back(Tensor::borrow(tensor.type, tensor.shape, tensor.data));
      if (tensor.data == nullptr && borrowed.back().size() > 0) fail_input("its pointer is null");
    });
  }
  return borrowed;
}

}  // namespace

struct Context::State {
  explicit State(Engine owner) : engine(std::move(owner)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    try {
      if (!in_flight.empty()) queue->wait();
    } catch (const Error&) {
      // A device that has failed no longer uses our memory either.
    }
  }

  /// Most contexts only ever run host tensors, and need no stream of their own.
  Queue& open_queue() {
    if (!queue) queue = engine.state().backend().make_queue();
    return *queue;
  }

  Runner& runner_for(Tensors inputs) {
    const EngineState& state = engine.state();
    const std::vector<Shape> shapes = shapes_of(inputs);
    state.check_shapes(shapes);
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      const TensorInfo& wanted = state.inputs()[index];
      if (!inputs[index] || inputs[index].type() != wanted.type) {
        fail_input("{}: input '{}' takes {}, but got {}", state.name(), wanted.name, name_of(wanted.type),
                   inputs[index] ? name_of(inputs[index].type()) : "no tensor");
      }
      if (inputs[index].size() > 0 && inputs[index].bytes().data() == nullptr)
        fail_input("{}: input '{}': its pointer is null", state.name(), wanted.name);
    }
    return *runners.get(shapes, [&] {
      // The new runner may push out one that is still at work.
      wait();
      return state.network(shapes)->make_runner();
    });
  }

  /// Runs the network in the current turn. The results borrow the runner's memory, on either side.
  std::vector<Tensor> start(Runner& runner, Tensors inputs, void* stream) {
    if (std::ranges::count(in_flight, &runner) == 0) in_flight.push_back(&runner);
    return with_subject(engine.state().name(), [&] {
      std::optional<std::vector<Tensor>> results = runner.enqueue(inputs, stream);
      return results ? std::move(*results) : runner.run(queue->fetch(inputs));
    });
  }

  void copy(void* to, const Tensor& from) { queue->copy(to, from.bytes().data(), from.bytes().size()); }

  void check_room(Tensors outputs, Tensors results) const {
    for (std::size_t index = 0; index < results.size(); ++index) {
      if (outputs[index].type() == results[index].type() && outputs[index].size() >= results[index].size())
        continue;
      fail_input("{}: output '{}' is {}, which does not fit in {}", engine.state().name(),
                 engine.state().graph().outputs[index].name, to_string(type_of(results[index])),
                 to_string(type_of(outputs[index])));
    }
  }

  void wait() {
    if (in_flight.empty()) return;
    queue->wait();
    std::optional<std::string> first;
    for (Runner* runner : std::exchange(in_flight, {})) {
      const std::optional<std::string> fault = runner->take_fault();
      if (!first) first = fault;
    }
    if (first) fail_input("{}: {}", engine.state().name(), *first);
  }

  Engine engine;
  std::unique_ptr<Queue> queue;
  ShapeCache<std::unique_ptr<Runner>> runners{kRunnersKept};
  /// Those that have been started since the last wait.
  std::vector<Runner*> in_flight;
};

Context::Context(const Engine& engine) : state_(std::make_unique<State>(engine)) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

std::vector<Tensor> Context::run(std::span<const Tensor> inputs) {
  wait();
  Runner& runner = state_->runner_for(inputs);
  std::vector<Tensor> outputs =
      with_subject(state_->engine.state().name(), [&] { return runner.run(inputs); });
  for (Tensor& output : outputs) output = output.clone();
  return outputs;
}

void Context::run(Buffers& buffers) {
  enqueue(buffers, state_->open_queue().own_stream());
  wait();
}

void Context::enqueue(Buffers& buffers, StreamHandle stream) {
  const EngineState& engine = state_->engine.state();
  Buffers::State& memory = *buffers.state_;
  if (&memory.engine.state() != &engine) fail_input("{}: the buffers are for another engine", engine.name());
  std::vector<Tensor> inputs = borrow_all(buffers.device_inputs(), "input");
  Runner& runner = state_->runner_for(inputs);

  const Turn turn(state_->open_queue(), stream);
  for (std::size_t index = 0; index < inputs.size(); ++index)
    state_->copy(inputs[index].bytes().data(), buffers.input(index));
  const std::vector<Tensor> results = state_->start(runner, inputs, stream);
  for (std::size_t index = 0; index < results.size(); ++index) {
    memory.outputs.fit(engine.backend(), index, type_of(results[index]));
    void* on_device = buffers.device_outputs()[index].data;
    state_->copy(on_device, results[index]);
    state_->queue->copy(buffers.output(index).bytes().data(), on_device, results[index].bytes().size());
  }
}

std::vector<Shape> Context::enqueue(std::span<const DeviceTensor> inputs,
                                    std::span<const DeviceTensor> outputs, StreamHandle stream) {
  const EngineState& engine = state_->engine.state();
  if (outputs.size() != engine.graph().outputs.size()) {
    fail_input("{}: it gives {} outputs, but got room for {}", engine.name(), engine.graph().outputs.size(),
               outputs.size());
  }
  const std::vector<Tensor> sources = borrow_all(inputs, "input");
  const std::vector<Tensor> targets = borrow_all(outputs, "output");
  Runner& runner = state_->runner_for(sources);

  const Turn turn(state_->open_queue(), stream);
  const std::vector<Tensor> results = state_->start(runner, sources, stream);
  state_->check_room(targets, results);
  for (std::size_t index = 0; index < results.size(); ++index)
    state_->copy(outputs[index].data, results[index]);
  return shapes_of(results);
}

void Context::wait() {
  state_->wait();
}

}  // namespace boxkiln
