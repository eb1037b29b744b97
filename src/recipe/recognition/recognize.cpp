#include "recipe/recognition/recognize.h"

#include <algorithm>

#include "base/convert.h"
#include "recipe/feed.h"
#include "recipe/heads.h"
#include "recipe/recognition/evidence.h"

namespace boxkiln {
namespace {

/// Sides to try for an input whose size is free. Some exports only claim to take any.
constexpr std::array<std::int64_t, 6> kTrialSides{640, 800, 512, 320, 384, 560};

std::string how_to_choose() {
  return "give --recipe with a JSON file or one of " + join(Recipe::preset_names());
}

std::pair<Graph, Canvas> typed_for_a_picture(const ModelToRecognize& model, const NetworkInputs& inputs) {
  const Canvas tuned = inputs.sides_of(inputs.picture().shape);
  for (std::size_t trial = 0;; ++trial) {
    Canvas canvas = inputs.nearest({kTrialSides.at(trial), kTrialSides.at(trial)}, 1);
    if (tuned.width >= 0) canvas.width = tuned.width;
    if (tuned.height >= 0) canvas.height = tuned.height;
    try {
      return {model.typed(inputs.shapes(canvas, inputs.least_batch())), canvas};
    } catch (const Error& error) {
      if (canvas == tuned || error.kind() == ErrorKind::system) throw;
      if (trial + 1 == kTrialSides.size())
        fail_input("it takes none of the usual sizes, so give one with --shape: {}", error.what());
    }
  }
}

/// Whether the network's first arithmetic brings pixel values down from the range of 0 to 255.
bool scales_pixels_itself(const Evidence& evidence) {
  constexpr float kLeastDivisor = 50;
  const Graph& graph = evidence.graph;
  const Uses uses(graph);
  ValueId value = graph.inputs[evidence.inputs.picture_index()].value;
  while (uses.consumers[value].size() == 1) {
    const Node& node = graph.nodes[uses.consumers[value][0]];
    const bool divides = computes(node, Function::div);
    if (divides || computes(node, Function::mul)) {
      const Tensor factors = constant_behind(graph, node.inputs[node.inputs[0] == value ? 1 : 0]);
      if (factors.size() == 0) return false;
      const float factor = to_floats(factors)[0];
      return factor > 0 && (divides ? factor : 1 / factor) >= kLeastDivisor &&
             (divides ? factor : 1 / factor) <= 256;
    }
    if (is_layer(node) || node.outputs.size() != 1) return false;
    value = node.outputs[0];
  }
  return false;
}

std::string describe_pixels(const InputSpec& input) {
  const auto numbers = [](const std::array<float, 3>& values) {
    return values[0] == values[1] && values[1] == values[2]
               ? text("{:g}", values[0])
               : text("[{:g}, {:g}, {:g}]", values[0], values[1], values[2]);
  };
  // In the order of Resizing.
  constexpr std::array kSizings{"stretched",
                                "letterboxed at the top left",
                                "letterboxed in the middle",
                                "padded",
                                "letterboxed in the middle",
                                "scaled by their shortest edge",
                                "scaled in proportion",
                                "at their own size"};
  const bool has_mean = input.mean != InputSpec().mean;
  const std::string values = has_mean ? text("(v - {}) / {}", numbers(input.mean), numbers(input.std))
                                      : text("0 to {:g}", 255 / input.std[0]);
  return text("{} pictures, {}, with values of {}", input.channels == PixelFormat::bgr ? "BGR" : "RGB",
              kSizings.at(static_cast<std::size_t>(input.resize)), values);
}

void settle_pixels(const Evidence& evidence, const RecipeOverrides& overrides, Reading& reading) {
  InputSpec& input = reading.spec.input;
  const bool normalises = input.mean != InputSpec().mean || input.std != InputSpec().std;
  if (normalises && (evidence.inputs.picture().type == DataType::uint8 || scales_pixels_itself(evidence))) {
    input.mean = InputSpec().mean;
    input.std = InputSpec().std;
    reading.assumptions.emplace_back(
        "that the graph normalises pixels itself, so it is fed values of 0 to 255");
  }
  const Canvas tuned = evidence.inputs.sides_of(evidence.inputs.picture().shape);
  if (!reading.knows_pixels) {
    InputSpec shown = input;
    shown.mean = overrides.mean.value_or(input.mean);
    shown.std = overrides.std.value_or(input.std);
    reading.assumptions.push_back(
        text("what is usual for the family: {}; see --channels, --mean and --std", describe_pixels(shown)));
    if (!input.size.empty() && tuned.width < 0)
      reading.assumptions.push_back(text("a size of {}x{}; see --shape", input.size[0], input.size[1]));
  }
  const bool follows_the_picture = input.resize == Resizing::shortest_edge || input.resize == Resizing::none;
  if (follows_the_picture && evidence.inputs.has_one_size()) {
    reading.assumptions.push_back(
        text("that pictures may be stretched to {}x{}, the only size that it takes; its framework would keep "
             "their proportions",
             tuned.width, tuned.height));
  }
}

/// `counted` is 0 if the head cannot count the classes.
void settle_labels(std::int64_t counted, const RecipeOverrides& overrides, Reading& reading) {
  RecipeSpec& spec = reading.spec;
  const auto& [names, note] = reading.classes;
  const auto assume = [&](const std::string& what) {
    if (!overrides.labels) reading.assumptions.push_back(what + "; see --labels");
  };
  if (!names.empty() && (counted == 0 || counted == std::ssize(names))) {
    spec.labels = names;
    spec.label_set.clear();
    if (std::ranges::count(reading.sources, note) == 0) reading.sources.push_back(note);
    return;
  }
  if (!names.empty())
    assume(text("that the {} class names in {} are another model's, as this one has {} classes", names.size(),
                note, counted));
  const std::int64_t classes = counted > 0 ? counted : reading.likely_classes;
  if (spec.label_set.starts_with("coco") && classes != std::ssize(spec.labels) &&
      (classes == 80 || classes == 91))
    use_label_set(spec, text("coco{}", classes));
  if (!spec.labels.empty() && (classes == 0 || classes == std::ssize(spec.labels)))
    return assume(text("the class names of set '{}'", spec.label_set));
  spec.labels.clear();
  spec.label_set.clear();
  assume(classes > 0 ? text("no names for its {} classes, which go by number", classes)
                     : "no class names, so classes go by number");
}

Recognition accept(const ModelToRecognize& model, const Evidence& evidence, const RecipeOverrides& overrides,
                   Reading reading) {
  settle_pixels(evidence, overrides, reading);
  const std::int64_t classes = with_subject(
      text("it looks like {}, but recipe '{}' does not fit", reading.family, reading.spec.name), [&] {
        const NetworkFeed feed(reading.spec, model.inputs);
        Graph graph = evidence.graph;
        return append_head(graph, reading.spec.head, evidence.canvas).class_count;
      });
  settle_labels(classes, overrides, reading);
  const std::string sources = reading.sources.empty() ? "" : join(reading.sources) + " and ";
  Recognition found{make_recipe(reading.spec),
                    {text("{}: recognised from {}its graph as {} (recipe '{}')", model.name, sources,
                          reading.family, reading.spec.name)},
                    true};
  for (const std::string& assumption : reading.assumptions) found.messages.push_back("assumed " + assumption);
  return found;
}

[[noreturn]] void refuse_to_choose(const Readings& readings) {
  std::string choices;
  for (const Reading& reading : readings)
    choices += text("\n  --recipe {} for {}", reading.spec.name, reading.family);
  fail_input("it can be read in {} ways, and nothing in or beside it says which; choose one:{}",
             readings.size(), choices);
}

}  // namespace

Recipe Recognition::announce(const std::function<void(std::string_view)>& notify) const {
  if (!recipe) fail_input("{}", messages.at(0));
  for (const std::string& message : messages) {
    if (notify) notify(message);
  }
  return *recipe;
}

Recognition recognize(const ModelToRecognize& model, const RecipeOverrides& overrides) {
  bool is_a_detector = false;
  try {
    const NetworkInputs inputs = with_subject("no recipe fits", [&] { return NetworkInputs(model.inputs); });
    for (std::size_t input = 0; input < model.inputs.size(); ++input) {
      if (inputs.role(input) == NetworkInputs::Role::unknown)
        fail_input("no recipe fits: none has anything to feed to input {}",
                   describe_input(model.inputs[input]));
    }
    const auto [graph, canvas] = typed_for_a_picture(model, inputs);
    const Evidence evidence{graph, model.notes, inputs, canvas, NetworkOutputs(graph).rest()};
    for (const auto read :
         {read_as_yolo, read_as_paddle, read_as_mmdetection, read_as_detr, read_by_signature}) {
      const Readings readings = read(evidence);
      is_a_detector = !readings.empty();
      if (readings.size() == 1) return accept(model, evidence, overrides, readings[0]);
      if (is_a_detector) refuse_to_choose(readings);
    }
    fail_input("no recipe fits its outputs, {}; if it is a detector, {}", describe_outputs(graph),
               how_to_choose());
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::system) throw;
    return {std::nullopt, {text("{}: {}", model.name, error.what())}, is_a_detector};
  }
}

Recipe with_own_names(const Recipe& preset, const ModelNotes& notes) {
  RecipeSpec spec = spec_of(preset);
  std::vector<const char*> sources{"names"};
  if (spec.head.type == HeadType::detr || spec.head.type == HeadType::detr_sigmoid)
    sources.push_back("config.json");
  if (spec.head.type == HeadType::picodet || spec.head.type == HeadType::picodet_raw)
    sources.insert(sources.end(), {"inference.yml", "infer_cfg.yml"});
  for (const char* note : sources) {
    spec.labels = class_names_in(notes, note).names;
    spec.label_set.clear();
    if (!spec.labels.empty()) return make_recipe(spec);
  }
  return preset;
}

}  // namespace boxkiln
