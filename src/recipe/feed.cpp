#include "recipe/feed.h"

#include <algorithm>

#include "base/convert.h"
#include "graph/node_writer.h"

namespace boxkiln {
namespace {

using Role = NetworkInputs::Role;

bool takes_size(HeadType head) {
  return head == HeadType::picodet || head == HeadType::rtdetr;
}

/// Paddle's name for the size that the picture was resized to.
bool takes_resized_size(const TensorInfo& input) {
  return input.name.find("shape") != std::string::npos;
}

bool fills_the_canvas(Resizing resize) {
  return resize == Resizing::stretch || resize == Resizing::shortest_edge || resize == Resizing::none;
}

/// True where a place along one axis of a mask lies on the content.
ValueId covered(NodeWriter& nodes, ValueId frames, const Shape& mask, Canvas canvas, int axis) {
  const auto field = [&](std::size_t offset) {
    const auto at = static_cast<std::int64_t>(offset / sizeof(std::int64_t));
    return nodes.reshape(nodes.cast(nodes.columns(frames, at, at + 1)), {-1, 1, 1});
  };
  const bool is_x = axis == 2;
  std::vector<float> places;
  for (std::int64_t at = 0; at < mask[axis]; ++at)
    places.push_back(1.0 * at * (is_x ? canvas.width : canvas.height) / mask[axis]);
  const ValueId along = nodes.sub(nodes.constant(is_x ? Shape{mask[axis]} : Shape{mask[axis], 1}, places),
                                  field(is_x ? offsetof(Frame, left) : offsetof(Frame, top)));
  const ValueId size = field(is_x ? offsetof(Frame, content_width) : offsetof(Frame, content_height));
  return nodes.apply(Function::logical_and, {nodes.apply(Function::greater_equal, {along, nodes.scalar(0)}),
                                             nodes.apply(Function::less, {along, size})});
}

/// Makes the last node's result what an input of the graph was.
void supply(Graph& graph, const Port& input, ValueId result) {
  NodeWriter(graph).cast(result, input.element);
  graph.nodes.back().outputs = {input.value};
}

}  // namespace

NetworkFeed::NetworkFeed(const RecipeSpec& spec, const std::vector<TensorInfo>& inputs)
    : spec_(spec.input), head_(spec.head.type), inputs_(inputs) {
  check_picture();
  check_other_inputs();
}

void NetworkFeed::check_picture() const {
  const bool normalises = spec_.mean != InputSpec().mean || spec_.std != InputSpec().std;
  if (!is_floating(picture().type) && (picture().type != DataType::uint8 || normalises)) {
    fail_input("input {} cannot hold its pixel values", describe_input(picture()));
  }
  if (!usual_canvas() && !own_canvas({.width = 1, .height = 1}, spec_)) {
    fail_input("input {} has no fixed size: give one with --shape, or as 'input.size'",
               describe_input(picture()));
  }
  if (least_batch() > most_batch()) {
    fail_unsupported("input {} takes more pictures than can be decoded at once", describe_input(picture()));
  }
}

void NetworkFeed::check_other_inputs() const {
  const bool takes_mask = head_ == HeadType::detr || head_ == HeadType::detr_sigmoid;
  std::int64_t sizes = takes_size(head_) ? 1 : 0;
  for (std::size_t index = 0; index < inputs_.all().size(); ++index) {
    const TensorInfo& input = inputs_.all()[index];
    const Role role = inputs_.role(index);
    if (role == Role::picture || (role == Role::mask && takes_mask)) continue;
    const bool holds_size = role == Role::pair && (head_ == HeadType::rtdetr || is_floating(input.type));
    if (holds_size && head_ == HeadType::picodet && takes_resized_size(input)) continue;
    if (!holds_size || sizes-- == 0) fail_input("it has nothing to feed to input {}", describe_input(input));
  }
  if (sizes > 0)
    fail_input("it needs a second input, of Nx2, for the picture's size, and the model has none");
}

std::int64_t NetworkFeed::most_batch() const {
  // Rows that do not say which picture they belong to can only be re-batched from one picture.
  if (!inputs_.has_batch_axis() || (lacks_a_batch_axis(head_) && least_batch() > 1)) return 1;
  std::int64_t most = std::max({picture().max_shape[0], picture().shape[0], least_batch()});
  for (const TensorInfo& input : inputs_.all()) {
    if (!input.max_shape.empty() && input.max_shape[0] > 0) most = std::min(most, input.max_shape[0]);
  }
  return most;
}

std::int64_t NetworkFeed::usual_batch() const {
  return std::clamp(picture().shape[0], least_batch(), most_batch());
}

std::optional<Canvas> NetworkFeed::usual_canvas() const {
  Canvas canvas = inputs_.sides_of(picture().shape);
  if (canvas.width >= 0 && canvas.height >= 0) return canvas;
  if (spec_.size.empty()) return std::nullopt;
  if (canvas.width < 0) canvas.width = spec_.size[0];
  if (canvas.height < 0) canvas.height = spec_.size[1];
  return canvas;
}

std::optional<Canvas> NetworkFeed::wanted_canvas(const ImageView& image) const {
  const Canvas tuned = inputs_.sides_of(picture().shape);
  // Trimming only saves work, which the shape that the engine is tuned for does too.
  if (spec_.trim && (tuned.width >= 0 || tuned.height >= 0)) return std::nullopt;
  return own_canvas(image, spec_);
}

Canvas NetworkFeed::canvas_for(const ImageView& image) const {
  const std::optional<Canvas> wanted = wanted_canvas(image);
  return wanted ? inputs_.nearest(*wanted, spec_.multiple) : usual_canvas().value_or(Canvas());
}

std::optional<std::string> NetworkFeed::misfit(const ImageView& image) const {
  const std::optional<Canvas> wanted = wanted_canvas(image);
  const Canvas canvas = canvas_for(image);
  if (!wanted || *wanted == canvas || inputs_.has_one_size()) return std::nullopt;
  const bool only_pads =
      !fills_the_canvas(spec_.resize) && wanted->width <= canvas.width && wanted->height <= canvas.height;
  if (only_pads) return std::nullopt;
  return text(
      "the recipe would feed a picture {} wide and {} high, but input '{}' takes {} to {}, so it is scaled "
      "to fit",
      wanted->width, wanted->height, picture().name, to_string(picture().min_shape),
      to_string(picture().max_shape));
}

Preprocess NetworkFeed::preprocessing(Canvas canvas) const {
  Preprocess op;
  op.height = canvas.height;
  op.width = canvas.width;
  op.bgr = spec_.channels == PixelFormat::bgr;
  op.channels_last = inputs_.channels_last();
  op.mean = spec_.mean;
  std::ranges::transform(spec_.std, op.scale.begin(), [](float std) { return 1 / std; });
  op.pad = spec_.pad;
  op.pad_with_mean = spec_.pad_with_mean;
  op.tabulated = spec_.filter != ResizeFilter::opencv;
  return op;
}

void NetworkFeed::prepend_preprocessing(Graph& graph) const {
  const Port port = graph.inputs[inputs_.picture_index()];
  const Shape shape = graph.shape(port.value);
  const Canvas canvas = inputs_.sides_of(shape);
  const std::size_t network_nodes = graph.nodes.size();
  const ValueId frames = graph.add_input("recipe/frames", DataType::int64,
                                         {inputs_.has_batch_axis() ? shape[0] : 1, kFrameFields});
  graph.inputs[inputs_.picture_index()] = graph.inputs.back();
  graph.inputs.pop_back();
  NodeWriter nodes(graph);
  const ValueId pixels = graph.add("recipe/preprocess", preprocessing(canvas), {frames});
  supply(graph, port, inputs_.has_batch_axis() ? pixels : nodes.reshape(pixels, shape));

  for (std::size_t input = inputs_.all().size(); input-- > 0;) {
    if (inputs_.role(input) != Role::mask) continue;
    const Port mask = graph.inputs[input];
    const Shape size = graph.shape(mask.value);
    graph.inputs.erase(graph.inputs.begin() + input);
    // A constant mask folds away, and with it the position embeddings.
    supply(graph, mask,
           fills_the_canvas(spec_.resize)
               ? nodes.expand(nodes.scalar(1), size)
               : nodes.apply(Function::logical_and, {covered(nodes, frames, size, canvas, 1),
                                                     covered(nodes, frames, size, canvas, 2)}));
  }
  std::rotate(graph.nodes.begin(), graph.nodes.begin() + network_nodes, graph.nodes.end());
}

Tensor NetworkFeed::pair_tensor(const TensorInfo& input, std::span<const Placement> placements,
                                std::int64_t batch) const {
  std::vector<double> values;
  const auto append = [&](double first, double second) { values.insert(values.end(), {first, second}); };
  for (const Placement& placement : placements) {
    const Frame& frame = placement.frame;
    if (head_ == HeadType::rtdetr) {
      append(frame.width, frame.height);
    } else if (takes_resized_size(input)) {
      append(frame.content_height, frame.content_width);
    } else {
      append(placement.scale_y, placement.scale_x);
    }
  }
  values.resize(2 * batch, 1);
  return convert(make_tensor<double>({batch, 2}, values), input.type);
}

std::vector<Tensor> NetworkFeed::tensors(std::span<const Placement> placements, std::int64_t batch) const {
  std::vector<Tensor> all;
  for (std::size_t input = 0; input < inputs_.all().size(); ++input) {
    if (inputs_.role(input) == Role::pair)
      all.push_back(pair_tensor(inputs_.all()[input], placements, batch));
    if (inputs_.role(input) == Role::picture) all.emplace_back(DataType::int64, Shape{batch, kFrameFields});
  }
  std::ranges::transform(placements, frames_in(all).begin(), &Placement::frame);
  return all;
}

std::span<Frame> NetworkFeed::frames_in(std::span<Tensor> tensors) const {
  std::size_t index = 0;
  for (std::size_t input = 0; input < inputs_.picture_index(); ++input)
    index += inputs_.role(input) == Role::mask ? 0 : 1;
  const std::span<std::byte> bytes = tensors[index].bytes();
  return {reinterpret_cast<Frame*>(bytes.data()), bytes.size() / sizeof(Frame)};
}

}  // namespace boxkiln
