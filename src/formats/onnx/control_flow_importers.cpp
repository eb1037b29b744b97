#include "base/convert.h"
#include "formats/onnx/body.h"
#include "formats/onnx/sequences.h"
#include "graph/ops/control_flow.h"
#include "graph/ops/movement.h"

namespace boxkiln::onnx {
namespace {

Values inputs_between(NodeReader& node, std::size_t start, std::size_t end) {
  Values values;
  for (std::size_t index = start; index < end; ++index) values.push_back(node.input(index));
  return values;
}

Values import_if(NodeReader& node) {
  const ValueId condition = node.input(0);
  const std::array branches{&node.body("then_branch"), &node.body("else_branch")};
  for (const ModelFile* branch : branches) {
    if (branch->outputs.size() != node.output_count())
      fail_input("it has {} outputs, but a branch gives {}", node.output_count(), branch->outputs.size());
  }
  const auto op = std::make_shared<If>();
  Values inputs;
  std::vector<std::vector<bool>> sequences;
  for (const ModelFile* branch : branches) {
    Body body(node.draft());
    const Values results = node.draft().read_body(*branch, {});
    sequences.push_back(sequences_among(node, results));
    op->bodies.push_back(body.finish(pack_sequences(node, results), inputs));
  }
  Graph& first = op->bodies[0];
  const Graph& second = op->bodies[1];
  if (sequences[0] != sequences[1] ||
      !std::ranges::equal(first.outputs, second.outputs, {}, &Port::element, &Port::element))
    fail_input("its branches give different types");
  // Both take all that either reads.
  for (const Port& port : std::span(second.inputs).subspan(first.inputs.size()))
    first.inputs.push_back({port.name, first.add_value(port.name), port.element});
  inputs.insert(inputs.begin(), condition);
  return unpack_sequences(node, node.add_node(op, inputs, std::ssize(first.outputs)), sequences[0]);
}

std::vector<std::optional<Shape>> shapes_from(const ModelFile& body, std::size_t first_output) {
  if (body.outputs.size() < first_output) fail_input("its body gives too few outputs");
  std::vector<std::optional<Shape>> shapes;
  for (const PortEntry& port : std::span(body.outputs).subspan(first_output)) shapes.push_back(port.shape);
  return shapes;
}

Values import_loop(NodeReader& node) {
  const ModelFile& body = node.body("body");
  const bool is_counted = node.optional_input(Loop::kRounds) != kNoValue;
  const bool is_conditional = node.optional_input(Loop::kGoing) != kNoValue;
  const Values carried = inputs_between(node, Loop::kFirstCarried, node.entry().inputs.size());
  const std::vector<bool> sequences = sequences_among(node, carried);
  const auto step = [&](const Values& arguments) {
    Values inputs =
        unpack_sequences(node, {arguments.begin() + Loop::kFirstCarried, arguments.end()}, sequences);
    inputs.insert(inputs.begin(), arguments.begin(), arguments.begin() + Loop::kFirstCarried);
    Values results = node.draft().read_body(body, inputs);
    if (!is_conditional) results[0] = arguments[Loop::kGoing];
    std::vector<bool> expected{false};
    expected.insert(expected.end(), sequences.begin(), sequences.end());
    expected.resize(results.size());
    if (sequences_among(node, results) != expected) fail_input("its body mixes up sequences and tensors");
    return pack_sequences(node, results);
  };
  const ValueId rounds = is_counted ? node.input(Loop::kRounds) : node.list({INT64_MAX});
  const ValueId going = is_conditional ? node.input(Loop::kGoing) : node.scalar(1, DataType::boolean);
  const Values results = add_loop(node, rounds, going, pack_sequences(node, carried), step,
                                  shapes_from(body, 1 + carried.size()));
  return unpack_sequences(node, results, sequences);
}

/// An attribute with one entry for each scanned tensor, which is 0 by default.
Shape scan_setting(NodeReader& node, const std::string& name, std::size_t count) {
  Shape entries = node.get(name, Shape(count));
  if (entries.size() != count) fail_input("{} needs {} entries, not [{}]", name, count, join(entries));
  return entries;
}

ValueId move_first_axis(NodeReader& node, ValueId value, std::int64_t to) {
  if (to == 0) return value;
  const std::int64_t cut = to == -1 || to == INT64_MAX ? INT64_MAX : to + 1;
  const Values groups{node.sizes(value, 0, 1), node.sizes(value, 1, cut), node.sizes(value, cut)};
  Values counts;
  for (const ValueId group : groups)
    counts.push_back(node.reduce(Reduce::Mode::product, group, node.list({0})));
  const ValueId moved = node.transpose(node.reshape(value, node.joined(counts)), {1, 0, 2});
  return node.reshape(moved, node.joined({groups[1], groups[0], groups[2]}));
}

Values import_scan(NodeReader& node) {
  if (node.opset() < 9) fail_unsupported("its batched form of opset 8 is not supported");
  const ModelFile& body = node.body("body");
  const std::int64_t total = std::ssize(node.entry().inputs);
  const auto scanned = node.required<std::int64_t>("num_scan_inputs");
  if (scanned < 1 || scanned > total) fail_input("it cannot scan {} of {} inputs", scanned, total);
  const std::int64_t states = total - scanned;
  const Values sources = inputs_between(node, states, total);
  const auto shapes = shapes_from(body, states);
  const Shape input_axes = scan_setting(node, "scan_input_axes", scanned);
  const Shape backwards_in = scan_setting(node, "scan_input_directions", scanned);
  const Shape output_axes = scan_setting(node, "scan_output_axes", shapes.size());
  const Shape backwards_out = scan_setting(node, "scan_output_directions", shapes.size());

  const auto step = [&](const Values& arguments) {
    const ValueId round = arguments[Loop::kRounds];
    Values inputs(arguments.begin() + Loop::kFirstCarried, arguments.end());
    for (std::int64_t index = 0; index < scanned; ++index) {
      const ValueId position = backwards_in[index] == 0
                                   ? round
                                   : node.apply(Function::sub, {node.scalar(-1, DataType::int64), round});
      inputs.push_back(node.gather(sources[index], position, input_axes[index]));
    }
    Values results = node.draft().read_body(body, inputs);
    results.insert(results.begin(), arguments[Loop::kGoing]);
    return results;
  };
  // With the longest input's length, a shorter one is an error.
  ValueId rounds = node.list({0});
  for (std::int64_t index = 0; index < scanned; ++index)
    rounds = node.apply(Function::max, {rounds, node.size_along(sources[index], input_axes[index])});
  Values outputs = add_loop(node, rounds, node.scalar(1, DataType::boolean), inputs_between(node, 0, states),
                            step, shapes);
  for (std::size_t index = 0; index < shapes.size(); ++index) {
    ValueId& rows = outputs[states + index];
    rows =
        move_first_axis(node, backwards_out[index] == 0 ? rows : node.reversed(rows, 0), output_axes[index]);
  }
  return outputs;
}

/// Each round doubles how many factors every element has taken in.
Values import_running_product(NodeReader& node) {
  const DataType element = node.element(node.input(0));
  const ValueId axis = node.reshape(node.cast(node.input(1), DataType::int64), node.list({1}));
  const ValueId length = node.gather(node.sizes(node.input(0)), axis);
  const bool reverse = node.flag("reverse");
  const auto shifted = [&](ValueId value, ValueId distance) {
    const ValueId zero = node.list({0});
    const ValueId pads = reverse ? node.joined({zero, distance}) : node.joined({distance, zero});
    const ValueId start = reverse ? distance : zero;
    return node.add(Slice(), {node.add(Pad(), {value, pads, node.scalar(1, element), axis}), start,
                              node.apply(Function::add, {start, length}), axis});
  };
  const ValueId first = node.flag("exclusive") ? shifted(node.input(0), node.list({1})) : node.input(0);
  const auto step = [&](const Values& arguments) {
    const ValueId products = arguments[Loop::kFirstCarried];
    const ValueId reach = arguments.back();
    const ValueId doubled = node.apply(Function::add, {reach, reach});
    return Values{node.reshape(node.apply(Function::less, {doubled, length}), node.list({})),
                  node.apply(Function::mul, {products, shifted(products, reach)}), doubled};
  };
  return {add_loop(node, node.list({INT64_MAX}), node.scalar(1, DataType::boolean), {first, node.list({1})},
                   step)[0]};
}

}  // namespace

Importers control_flow_importers() {
  static_assert(Loop::kMostRounds == 100'000, "the limits below name it");
  return {
      {"CumProd", import_running_product},
      {"If", {import_if, "Runs on the host, unless shapes and constants decide the condition"}},
      {"Loop",
       {import_loop,
        "More than 100,000 rounds are an error. Runs on the host, unless shapes and constants end it within "
        "256"}},
      {"OptionalGetElement",
       {[](NodeReader& node) { return Values{node.input(0)}; }, "Of a tensor or a sequence"}},
      {"OptionalHasElement",
       {[](NodeReader& node) {
          return Values{node.scalar(node.optional_input(0) != kNoValue ? 1 : 0, DataType::boolean)};
        },
        "Of a tensor, a sequence or no input"}},
      {"Scan", {import_scan, "From opset 9. It is run as a Loop"}},
  };
}

}  // namespace boxkiln::onnx
