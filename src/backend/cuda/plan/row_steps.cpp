#include <algorithm>
#include <bit>
#include <numeric>

#include "backend/cuda/plan/kernel_writer.h"
#include "backend/cuda/plan/ranking.h"
#include "backend/cuda/plan/steps.h"
#include "graph/ops/normalize.h"
#include "graph/ops/reduce.h"
#include "graph/ops/selection.h"

namespace boxkiln::cuda {
namespace {

constexpr int kRowThreads = 256;
constexpr int kLongestShortRow = 32;
constexpr std::int64_t kWarpThreads = 32;
constexpr std::int64_t kMostPacksOfThread = 8;

/// A kernel that sees its node's first input as rows: `along` are the axes of a row.
class RowKernel {
 public:
  RowKernel(Planner& planner, const Node& node, std::vector<int> along, bool packs_rows = false)
      : planner_(planner), node_(node), writer_(planner.placement()), along_(std::move(along)) {
    Shape shape = planner.graph().shape(node.inputs[0]);
    const int inner = planner.placement().inner_axis(node.inputs[0]);
    std::vector<int> across;
    for (int axis = 0; axis < shape.size(); ++axis) {
      const bool in_row = std::ranges::count(along_, axis) > 0;
      (in_row ? length_ : rows_) *= shape[axis];
      if (!in_row && axis != inner) across.push_back(axis);
    }
    interleaved_ = inner >= 0 && std::ranges::count(along_, inner) == 0;
    if (interleaved_) across.push_back(inner);
    if (interleaved_ && packs_rows && shape[inner] % 4 == 0) lanes_ = {inner, 4};
    rows_ /= lanes_.width;
    index_.resize(shape.size());
    unravel(text("row * {}", lanes_.width), shape, across, index_);
    unravel("k", shape, along_, index_);
  }

  KernelWriter& writer() { return writer_; }
  std::int64_t rows() const { return rows_; }
  std::int64_t length() const { return length_; }
  int width() const { return lanes_.width; }

  /// Gives each row to one thread, which takes it in the widest packs that divide it.
  void take_rows_whole() {
    members_ = 1;
    if (along_.size() == 1) lanes_ = {along_[0], static_cast<int>(std::gcd(length_, kChannelPack))};
  }

  /// Gives each row to a warp or a part of one, in packs, if its registers can hold that.
  bool spread_rows_over_warps() {
    const std::int64_t width = std::gcd(length_, 4);
    if (along_.size() != 1 || interleaved_ || length_ / width > kWarpThreads * kMostPacksOfThread)
      return false;
    lanes_ = {along_[0], static_cast<int>(width)};
    members_ = std::bit_floor<std::uint64_t>(std::min<std::int64_t>(length_ / width, kWarpThreads));
    return true;
  }

  /// A function of row and k, or of nothing much if the input is left out.
  std::string reader(std::size_t input) {
    const ValueId value = node_.input(input);
    return text("[&](int row, int k) {{ return {}; }}",
                value == kNoValue ? "splat<1>(0.0F)" : writer_.read_broadcast(value, index_, lanes_));
  }

  /// A function of row, k and a pack. The output may lack the row's axes.
  std::string output_writer(std::size_t output) {
    if (output >= node_.outputs.size() || node_.outputs[output] == kNoValue) return "[](int, int, auto) {}";
    const Place place = planner_.placement().make_home(node_.outputs[output], false);
    Index index = index_;
    Lanes lanes = lanes_;
    for (auto axis = along_.rbegin(); index.size() > place.shape.size(); ++axis) {
      index.erase(index.begin() + *axis);
      if (*axis < lanes.axis) --lanes.axis;
    }
    return text("[&](int row, int k, auto pack) {{ {}; }}", writer_.write(place, index, lanes, "pack"));
  }

  /// `call` is a function of rows.cuh, with `Row` standing for its Team.
  Step finish(const std::string& call, int least_to_coalesce = 32) {
    // Enough members to fill the GPU, and to coalesce loads along a row, but each with some work.
    const std::int64_t to_fill = ceil_div(planner_.target().multiprocessors * 4 * kRowThreads, rows_);
    const std::int64_t most =
        std::min<std::int64_t>(interleaved_ && rows_ > 4 ? kRowThreads / 4 : kRowThreads, length_);
    const std::int64_t wanted =
        std::min(std::max<std::int64_t>(to_fill, interleaved_ ? 1 : least_to_coalesce), ceil_div(length_, 2));
    const auto members = members_ != 0 ? members_ : std::bit_floor<std::uint64_t>(std::min(wanted, most));
    writer_.include("rows.cuh");
    return writer_.finish(
        node_.name, node_.op->kind(),
        {text("{} threads a row", members), "", ceil_div(rows_, kRowThreads / members), kRowThreads},
        text("using Row = Team<{}, {}, {}, {}>;\n{};\n", rows_, length_, members, interleaved_, call));
  }

 private:
  Planner& planner_;
  const Node& node_;
  KernelWriter writer_;
  std::vector<int> along_;
  std::int64_t rows_ = 1;
  std::int64_t length_ = 1;
  bool interleaved_ = false;
  std::uint64_t members_ = 0;  ///< 0 leaves the choice to `finish`.
  Lanes lanes_;
  Index index_;
};

int axis_of(const Planner& planner, const Node& node, std::int64_t axis) {
  return normalize_axis(axis, planner.graph().shape(node.inputs[0]).size());
}

std::vector<int> axes_from(const Planner& planner, const Node& node, std::int64_t first) {
  std::vector<int> axes(planner.graph().type(node.inputs[0]).rank() - axis_of(planner, node, first));
  std::iota(axes.begin(), axes.end(), axis_of(planner, node, first));
  return axes;
}

}  // namespace

Step reduce_step(Planner& planner, const Node& node) {
  using Mode = Reduce::Mode;
  const Mode mode = node.as<Reduce>()->mode;
  RowKernel kernel(planner, node, node.as<Reduce>()->resolve(planner.graph().operands(node)), true);
  const char* before = mode == Mode::l1                               ? "Functions{}.abs(x)"
                       : mode == Mode::l2 || mode == Mode::sum_square ? "x * x"
                                                                      : "x";
  const char* merge = mode == Mode::max       ? "max"
                      : mode == Mode::min     ? "min"
                      : mode == Mode::product ? "mul"
                                              : "add";
  const std::string after = mode == Mode::mean ? text("x / {}", kernel.length())
                            : mode == Mode::l2 ? "sqrt(x + 0.0)"
                                               : "x";
  const std::string read = kernel.reader(0);
  return kernel.finish(
      text("reduce<Row, {}, {}>({}, [](auto x) {{ return {}; }},\n"
           "[](auto x, auto y) {{ return Functions{{}}.{}(x, y); }}, [](auto x) {{ return {}; }},\n{})",
           is_floating(planner.graph().type(node.inputs[0]).element) ? "float" : "int64", kernel.width(),
           read, before, merge, after, kernel.output_writer(0)));
}

Step arg_reduce_step(Planner& planner, const Node& node) {
  const ArgReduce& op = *node.as<ArgReduce>();
  RowKernel kernel(planner, node, {axis_of(planner, node, op.axis)});
  const std::vector<std::string> functions{kernel.reader(0), kernel.output_writer(0),
                                           kernel.output_writer(1)};
  // Comparing is cheap, so most of the cost would be in merging the members. Eight still read whole sectors.
  return kernel.finish(
      text("arg_reduce<Row, {}, {}, {}>({})", computed_type(planner.graph().type(node.inputs[0]).element),
           op.largest, op.last_on_tie, join(functions, ",\n")),
      8);
}

Step softmax_step(Planner& planner, const Node& node) {
  const Softmax& op = *node.as<Softmax>();
  const std::vector along{axis_of(planner, node, op.axis)};
  const bool is_short = RowKernel(planner, node, along).length() <= kLongestShortRow;
  if (!is_short) planner.prepare_rereading(node.inputs[0]);
  RowKernel kernel(planner, node, along);
  if (is_short) kernel.take_rows_whole();
  const std::string function = is_short ? text("short_softmax<Row, {}, {}>", op.log, kernel.width())
                                        : text("softmax<Row, {}>", op.log);
  const std::string read = kernel.reader(0);
  return kernel.finish(text("{}({}, {})", function, read, kernel.output_writer(0)));
}

Step layer_norm_step(Planner& planner, const Node& node) {
  const LayerNorm& op = *node.as<LayerNorm>();
  const std::vector<int> along = axes_from(planner, node, op.axis);
  if (!RowKernel(planner, node, along).spread_rows_over_warps()) planner.prepare_rereading(node.inputs[0]);
  RowKernel kernel(planner, node, along);
  const std::string function =
      kernel.spread_rows_over_warps() ? text("short_layer_norm<Row, {}>", kernel.width()) : "layer_norm<Row>";
  const std::vector<std::string> functions{kernel.reader(0), kernel.reader(1), kernel.reader(2),
                                           kernel.output_writer(0)};
  return kernel.finish(text("{}({}, {})", function, literal(op.epsilon), join(functions, ",\n")));
}

Step top_k_step(Planner& planner, const Node& node) {
  const TopK& op = *node.as<TopK>();
  const int axis = axis_of(planner, node, op.axis);
  planner.prepare_rereading(node.inputs[0]);
  RowKernel kernel(planner, node, {axis});
  const std::int64_t k = planner.graph().shape(node.outputs[0])[axis];
  const auto [launch, ranking] = ranking_launch(planner.target(), kernel.rows(), kernel.length(), k);
  const std::vector<std::string> functions{kernel.reader(0), kernel.output_writer(0),
                                           kernel.output_writer(1)};
  kernel.writer().include("ranking.cuh");
  return kernel.writer().finish(
      node.name, "TopK", launch,
      text("top_k<{}, {}, {}>({});\n", ranking, k, op.largest, join(functions, ",\n")));
}

}  // namespace boxkiln::cuda
