#include "recipe/inputs.h"

#include <algorithm>

#include "base/convert.h"
#include "graph/node_writer.h"

namespace boxkiln {
namespace {

bool takes_size(HeadType head) {
  return head == HeadType::picodet || head == HeadType::rtdetr;
}

std::string describe(const TensorInfo& input) {
  return text("'{}' ({})", input.name, to_string(TensorType{input.type, input.shape}));
}

/// The nearest multiple at or above `size` that the input allows along an axis.
std::int64_t padded_size(std::int64_t size, std::int64_t multiple, const TensorInfo& input, int axis) {
  const std::int64_t least = input.min_shape[axis];
  const std::int64_t most = input.max_shape[axis];
  const std::int64_t padded = round_up(std::max(size, least), multiple);
  if (most < 0 || padded <= most) return padded;
  const std::int64_t largest = most / multiple * multiple;
  return largest >= std::max<std::int64_t>(least, 1) ? largest : most;
}

}  // namespace

Placement place(const ImageView& image, Canvas canvas, Resizing resize) {
  Frame frame{reinterpret_cast<std::int64_t>(image.pixels),
              static_cast<std::int64_t>(image.row_bytes()),
              image.width,
              image.height,
              image.format == PixelFormat::bgr,
              canvas.width,
              canvas.height,
              0,
              0};
  if (resize == Resizing::letterbox || resize == Resizing::pad) {
    double scale = std::min(1.0 * canvas.width / image.width, 1.0 * canvas.height / image.height);
    if (resize == Resizing::pad) scale = std::min(scale, 1.0);
    frame.content_width = std::max<std::int64_t>(1, image.width * scale);
    frame.content_height = std::max<std::int64_t>(1, image.height * scale);
    return {frame, scale, scale};
  }
  if (resize == Resizing::letterbox_centered) {
    frame.content_width =
        std::clamp<std::int64_t>(image.width * canvas.height / image.height, 1, canvas.width);
    frame.content_height =
        std::clamp<std::int64_t>(image.height * canvas.width / image.width, 1, canvas.height);
    frame.left = (canvas.width - frame.content_width) / 2;
    frame.top = (canvas.height - frame.content_height) / 2;
  }
  return {frame, 1.0 * frame.content_width / image.width, 1.0 * frame.content_height / image.height};
}

NetworkFeed::NetworkFeed(const RecipeSpec& spec, const std::vector<TensorInfo>& inputs)
    : spec_(spec.input), head_(spec.head.type), inputs_(inputs) {
  const auto found = std::ranges::find_if(inputs, [](const TensorInfo& input) {
    return input.shape.size() == 4 && (input.shape[1] == 3 || input.shape[3] == 3);
  });
  if (found == inputs.end()) {
    std::vector<std::string> all;
    for (const TensorInfo& input : inputs) all.push_back(describe(input));
    fail_input("it needs an input of Nx3xHxW or NxHxWx3, but the model takes {}", join(all));
  }
  picture_ = found - inputs.begin();
  channels_last_ = found->shape[1] != 3;
  check_picture();
  check_other_inputs();
}

void NetworkFeed::check_picture() const {
  const bool normalises = spec_.mean != InputSpec().mean || spec_.std != InputSpec().std;
  if (!is_floating(picture().type) && (picture().type != DataType::uint8 || normalises)) {
    fail_input("input {} cannot hold its pixel values", describe(picture()));
  }
  if (spec_.resize != Resizing::pad && !usual_canvas()) {
    fail_input("input {} has no fixed size: give one with --shape, or as 'input.size'", describe(picture()));
  }
  if (least_batch() > most_batch()) {
    fail_unsupported("input {} takes more pictures than can be decoded at once", describe(picture()));
  }
}

void NetworkFeed::check_other_inputs() const {
  bool wants_size = takes_size(head_);
  for (const TensorInfo& input : inputs_) {
    if (&input == &picture()) continue;
    const bool holds_size = input.shape.size() == 2 && (input.shape[1] == 2 || input.shape[1] < 0) &&
                            (head_ == HeadType::rtdetr || is_floating(input.type));
    if (!wants_size || !holds_size) fail_input("it has nothing to feed to input {}", describe(input));
    wants_size = false;
  }
  if (wants_size)
    fail_input("it needs a second input, of Nx2, for the picture's size, and the model has none");
}

std::int64_t NetworkFeed::least_batch() const {
  return std::max<std::int64_t>(picture().min_shape[0], 1);
}

std::int64_t NetworkFeed::most_batch() const {
  // Its rows do not say which picture they belong to, so only re-batching from one picture helps.
  if (head_ == HeadType::picodet && least_batch() > 1) return 1;
  std::int64_t most = std::max({picture().max_shape[0], picture().shape[0], least_batch()});
  for (const TensorInfo& input : inputs_) {
    if (!input.max_shape.empty() && input.max_shape[0] > 0) most = std::min(most, input.max_shape[0]);
  }
  return most;
}

std::int64_t NetworkFeed::usual_batch() const {
  return std::clamp(picture().shape[0], least_batch(), most_batch());
}

std::optional<Canvas> NetworkFeed::usual_canvas() const {
  Canvas canvas{picture().shape[height_axis() + 1], picture().shape[height_axis()]};
  if (!spec_.size.empty() && canvas.width < 0) canvas.width = spec_.size[0];
  if (!spec_.size.empty() && canvas.height < 0) canvas.height = spec_.size[1];
  if (canvas.width < 0 || canvas.height < 0) return std::nullopt;
  return canvas;
}

Canvas NetworkFeed::canvas_for(const ImageView& image) const {
  if (const auto usual = usual_canvas(); usual && spec_.resize != Resizing::pad) return *usual;
  return {padded_size(image.width, spec_.multiple, picture(), height_axis() + 1),
          padded_size(image.height, spec_.multiple, picture(), height_axis())};
}

std::vector<Shape> NetworkFeed::shapes(Canvas canvas, std::int64_t batch) const {
  std::vector<Shape> all(inputs_.size(), Shape{batch, 2});
  all[picture_] = {batch, 3, 3, 3};
  all[picture_][height_axis()] = canvas.height;
  all[picture_][height_axis() + 1] = canvas.width;
  return all;
}

void NetworkFeed::prepend_preprocessing(Graph& graph) const {
  const Port port = graph.inputs[picture_];
  const Shape shape = graph.shape(port.value);
  Preprocess op;
  op.height = shape[height_axis()];
  op.width = shape[height_axis() + 1];
  op.bgr = spec_.channels == PixelFormat::bgr;
  op.channels_last = channels_last_;
  op.mean = spec_.mean;
  std::ranges::transform(spec_.std, op.scale.begin(), [](float std) { return 1 / std; });
  op.pad = spec_.pad;

  const std::size_t network_nodes = graph.nodes.size();
  const ValueId frames = graph.add_input("recipe/frames", DataType::int64, {shape[0], kFrameFields});
  graph.inputs[picture_] = graph.inputs.back();
  graph.inputs.pop_back();
  NodeWriter(graph).cast(graph.add("recipe/preprocess", op, {frames}), port.element);
  graph.nodes.back().outputs = {port.value};
  std::rotate(graph.nodes.begin(), graph.nodes.begin() + network_nodes, graph.nodes.end());
}

Tensor NetworkFeed::size_tensor(std::span<const Placement> placements, std::int64_t batch) const {
  std::vector<double> values;
  for (const auto& [frame, scale_x, scale_y] : placements) {
    values.push_back(head_ == HeadType::rtdetr ? frame.width : scale_y);
    values.push_back(head_ == HeadType::rtdetr ? frame.height : scale_x);
  }
  values.resize(2 * batch, 1);
  return convert(make_tensor<double>({batch, 2}, values), inputs_[1 - picture_].type);
}

std::vector<Tensor> NetworkFeed::tensors(std::span<const Placement> placements, std::int64_t batch) const {
  std::vector<Tensor> all(inputs_.size(), takes_size(head_) ? size_tensor(placements, batch) : Tensor());
  all[picture_] = Tensor(DataType::int64, {batch, kFrameFields});
  std::ranges::transform(placements, frames_in(all).begin(), &Placement::frame);
  return all;
}

std::span<Frame> NetworkFeed::frames_in(std::span<Tensor> tensors) const {
  const std::span<std::byte> bytes = tensors[picture_].bytes();
  return {reinterpret_cast<Frame*>(bytes.data()), bytes.size() / sizeof(Frame)};
}

}  // namespace boxkiln
