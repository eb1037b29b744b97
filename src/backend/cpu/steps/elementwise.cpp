#include "backend/cpu/steps/steps.h"
#include "backend/cpu/tiling.h"
#include "graph/ops/quantize.h"

namespace boxkiln::cpu {
namespace {

constexpr Index kTileElements = 512;
constexpr std::size_t kMostRegisters = 48;

/// The kernels hold truth values as the floats 0 and 1, but only inside a chain.
bool has_kernels(const Graph& graph, const Node& node, const Elementwise& op) {
  const auto is_float = [&](ValueId value) { return graph.type(value).element == DataType::float32; };
  const auto is_known = [](const Elementwise::Instruction& instruction) {
    const Function function = instruction.function;
    return function != Function::mod && function != Function::fmod &&
           (instruction.result == DataType::float32 ||
            (instruction.result == DataType::boolean && function != Function::cast));
  };
  return std::ranges::all_of(node.inputs, is_float) && is_float(node.outputs[0]) &&
         !op.instructions.empty() && std::ranges::all_of(op.instructions, is_known) &&
         node.inputs.size() + op.instructions.size() < kMostRegisters;
}

bool is_packed(const Triple& sizes, const Triple& strides) {
  return (sizes[2] == 1 || strides[2] == 1) && (sizes[1] == 1 || strides[1] == sizes[2]) &&
         (sizes[0] == 1 || strides[0] == sizes[1] * sizes[2]);
}

bool is_uniform(const View& view) {
  return std::ranges::all_of(view.strides, [](Index stride) { return stride == 0; });
}

/// An input or the output of a chain, as positions in its views.
struct Terminal {
  int view;
  int steps = -1;  ///< Only if it has levels.
  int zero = 0;
};

/// Runs the instructions one after another on a tile small enough to stay in the cache. An operand whose
/// tile is not one run of memory goes through scratch space.
struct Chain {
  /// Scratch space has these tiles before those of the registers.
  static constexpr int kSpareTiles = 2;
  static constexpr int kLevelsTile = -2;
  static constexpr int kStepsTile = -1;

  std::vector<Elementwise::Instruction> instructions;
  std::vector<View> views;
  Terminal output;
  std::vector<Terminal> inputs;
  Tiling tiling;

  struct Tile {
    const Task& task;
    std::array<Index, 2 * kMostRegisters> offsets;
    Triple sizes;

    float* scratch(Index index) const {
      return reinterpret_cast<float*>(task.scratch) + (kSpareTiles + index) * kTileElements;
    }
    Triple packed() const { return {sizes[1] * sizes[2], sizes[2], 1}; }
    Index size() const { return sizes[0] * sizes[1] * sizes[2]; }
  };

  void operator()(const Task& task) const {
    const Interval tiles = task.share(tiling.count());
    Tile tile{task};
    for (Index index = tiles.begin; index < tiles.end; ++index) {
      tile.sizes = tiling.locate(index, std::span(tile.offsets).first(views.size()));
      run_tile(tile, index == tiles.begin);
    }
  }

  void run_tile(const Tile& tile, bool is_first) const {
    std::array<float*, kMostRegisters> registers;
    int next = 0;
    for (const Terminal& input : inputs) {
      registers[next] = tile.scratch(next);
      if (input.steps >= 0) {
        execute(DequantizeJob{read<Byte>(tile, input.view, kLevelsTile),
                              steps_of(tile, input),
                              {views[input.view].element, input.zero},
                              registers[next],
                              tile.size()});
      } else if (!is_uniform(views[input.view])) {
        registers[next] = read<float>(tile, input.view, next);
      } else if (is_first) {
        std::fill_n(registers[next], kTileElements, *start<float>(tile, input.view));
      }
      ++next;
    }

    for (const Elementwise::Instruction& instruction : instructions) {
      const bool is_result = output.steps < 0 && &instruction == &instructions.back();
      registers[next] = is_result ? target<float>(tile, next) : tile.scratch(next);
      const auto operand = [&](int index) { return registers[std::max(instruction.registers[index], 0)]; };
      execute(MapJob{{instruction.function, instruction.alpha, instruction.beta},
                     {operand(0), operand(1), operand(2)},
                     registers[next],
                     tile.size()});
      ++next;
    }
    if (output.steps < 0) return write(tile, registers[next - 1]);
    Byte* levels = target<Byte>(tile, kLevelsTile);
    execute(QuantizeJob{registers[next - 1],
                        steps_of(tile, output),
                        {views[output.view].element, output.zero},
                        levels,
                        tile.size()});
    write(tile, levels);
  }

  template <class T>
  using Copier = std::conditional_t<sizeof(T) == 1, CopyBytesJob, CopyJob>;

  template <class T>
  T* start(const Tile& tile, int view) const {
    return tile.task.data<T>(views[view]) + tile.offsets[view];
  }

  /// The tile of a view as one run of memory, which is tile `spare` of scratch space if it has to be.
  template <class T>
  T* read(const Tile& tile, int view, int spare) const {
    if (is_packed(tile.sizes, tiling.strides(view))) return start<T>(tile, view);
    T* copy = reinterpret_cast<T*>(tile.scratch(spare));
    execute(Copier<T>{tile.sizes, start<T>(tile, view), tiling.strides(view), copy, tile.packed()});
    return copy;
  }

  Steps steps_of(const Tile& tile, const Terminal& terminal) const {
    if (is_uniform(views[terminal.steps])) return {start<float>(tile, terminal.steps), true};
    return {read<float>(tile, terminal.steps, kStepsTile), false};
  }

  /// Where to put results, to leave `write` nothing to do if that can be.
  template <class T>
  T* target(const Tile& tile, int spare) const {
    return is_packed(tile.sizes, tiling.strides(output.view)) ? start<T>(tile, output.view)
                                                              : reinterpret_cast<T*>(tile.scratch(spare));
  }

  template <class T>
  void write(const Tile& tile, const T* results) const {
    T* to = start<T>(tile, output.view);
    if (results != to)
      execute(Copier<T>{tile.sizes, results, tile.packed(), to, tiling.strides(output.view)});
  }
};

/// Whether the node runs as a chain, which can dequantise its own inputs.
bool is_chain(const Graph& graph, const Node& node) {
  if (const auto* op = node.as<Elementwise>())
    return has_kernels(graph, node, *op) && graph.type(node.outputs[0]).size() > 0;
  return node.as<Quantize>() != nullptr && graph.constant(node.inputs[1]) != nullptr;
}

/// Null unless a Quantize is all that reads the value.
const Node* only_quantizer(const Builder& builder, ValueId value) {
  const std::vector<int>& readers = builder.uses.consumers[value];
  if (readers.size() != 1 || builder.graph.is_output(value)) return nullptr;
  const Node& reader = builder.graph.nodes[readers[0]];
  return reader.as<Quantize>() && is_chain(builder.graph, reader) ? &reader : nullptr;
}

/// An operand that lies as levels is dequantised as its producer says. With a `quantizer`, that node's
/// output is written in place of `result`.
void add_chain(Builder& builder, std::string_view tactic,
               const std::vector<Elementwise::Instruction>& instructions,
               const std::vector<ValueId>& operands, ValueId result, const Node* quantizer) {
  std::vector<View> views(1);
  const auto add_view = [&](ValueId value) {
    views.push_back(builder.view(value).broadcast(builder.graph.shape(result)));
    return static_cast<int>(views.size()) - 1;
  };
  std::vector<Terminal> inputs;
  for (const ValueId value : operands) {
    inputs.push_back({add_view(value)});
    if (!is_eight_bit(views.back().element)) continue;
    const Node& dequantizer = builder.graph.nodes[builder.uses.producer[value]];
    inputs.back().steps = add_view(dequantizer.inputs[1]);
    inputs.back().zero = dequantizer.as<Dequantize>()->zero;
  }
  Terminal output{0};
  if (quantizer != nullptr)
    output = {0, add_view(quantizer->inputs[1]), quantizer->as<Quantize>()->levels.zero};
  views[0] = builder.place_at(result, builder.place(quantizer != nullptr ? quantizer->outputs[0] : result));

  const Tiling tiling(views, kTileElements);
  const std::size_t registers = inputs.size() + instructions.size();
  const std::size_t passes = registers + (quantizer != nullptr ? 2 : 0);
  builder.add({.tactic = kernel_tactic(tactic),
               .operands = views,
               .tasks = builder.tasks_for(0.25 * views[0].size() * passes, tiling.count()),
               .run = Chain{instructions, views, output, inputs, tiling},
               .scratch_bytes = (Chain::kSpareTiles + registers) * kTileElements * sizeof(float)});
}

/// If only chains read the result, it stays where it is, as levels.
void lower_dequantize(Builder& builder, const Node& node) {
  const Graph& graph = builder.graph;
  const ValueId result = node.outputs[0];
  builder.place_at(result, builder.view(node.inputs[0]));
  const auto reads_levels = [&](int reader) { return is_chain(graph, graph.nodes[reader]); };
  if (graph.is_output(result) || !std::ranges::all_of(builder.uses.consumers[result], reads_levels))
    add_chain(builder, "dequantize", {}, {result}, result, nullptr);
}

void lower_quantize(Builder& builder, const Node& node) {
  const ValueId data = node.inputs[0];
  const bool is_done = is_eight_bit(builder.view(data).element) &&
                       builder.graph.nodes[builder.uses.producer[data]].as<Elementwise>() != nullptr;
  if (!is_done) add_chain(builder, "quantize", {}, {data}, node.outputs[0], &node);
}

}  // namespace

bool lower_elementwise(Builder& builder, const Node& node) {
  if (node.as<Dequantize>()) {
    lower_dequantize(builder, node);
  } else if (!is_chain(builder.graph, node)) {
    return false;
  } else if (const auto* op = node.as<Elementwise>()) {
    add_chain(builder, "elementwise", op->instructions, node.inputs, node.outputs[0],
              only_quantizer(builder, node.outputs[0]));
  } else {
    lower_quantize(builder, node);
  }
  return true;
}

}  // namespace boxkiln::cpu
