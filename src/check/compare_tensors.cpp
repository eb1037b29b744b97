#include "check/compare_tensors.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/convert.h"
#include "check/rows.h"
#include "graph/ops/control_flow.h"
#include "graph/ops/selection.h"

namespace boxkiln {
namespace {

/// The share of rows that ties at the cut-off may explain, beyond one swap.
constexpr double kMostTies = 0.02;

/// One output on both sides.
struct Output {
  Tensor reference;  ///< float64, as is `engine`.
  Tensor engine;
  ColumnTolerance tolerance;
  TensorComparison result;

  void record(double wanted, double found) {
    result.worst_share = std::max(result.worst_share, tolerance.share(wanted, found));
    if (std::isfinite(found - wanted))
      result.largest_error = std::max(result.largest_error, std::abs(found - wanted));
  }
};

bool is_finite(const Tensor& tensor) {
  return std::ranges::all_of(tensor.values<double>(), [](double value) { return std::isfinite(value); });
}

Output prepare(const std::string& name, const Tensor& reference, const Tensor& engine,
               const TensorTolerance& tolerance) {
  Output output{convert(reference, DataType::float64),
                convert(engine, DataType::float64),
                {},
                {name, reference.shape()}};
  double largest = 0;
  for (const double value : output.reference.values<double>()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  if (is_floating(reference.type()))
    output.tolerance = {tolerance.relative, tolerance.absolute_part(largest)};
  output.result.largest_value = largest;
  output.result.empty = largest == 0;
  output.result.overflowed = is_finite(output.reference) && !is_finite(output.engine);
  return output;
}

/// Values that are not finite count only if they differ.
double distance_between(std::span<const double> wanted, std::span<const double> found) {
  double errors = 0;
  double values = 0;
  for (std::size_t index = 0; index < wanted.size(); ++index) {
    if (std::isfinite(wanted[index]) && std::isfinite(found[index])) {
      errors += (found[index] - wanted[index]) * (found[index] - wanted[index]);
      values += wanted[index] * wanted[index];
    } else if (ColumnTolerance().share(wanted[index], found[index]) > 0) {
      return std::numeric_limits<double>::infinity();
    }
  }
  return errors == 0 ? 0 : std::sqrt(errors / values);
}

void compare_in_place(Output& output) {
  if (output.reference.shape() != output.engine.shape()) {
    output.result.note = text("the engine gives shape {}", to_string(output.engine.shape()));
    return;
  }
  const std::span<const double> wanted = output.reference.values<double>();
  const std::span<const double> found = output.engine.values<double>();
  std::size_t wrong = 0;
  std::size_t worst = 0;
  for (std::size_t index = 0; index < wanted.size(); ++index) {
    const double share = output.tolerance.share(wanted[index], found[index]);
    if (share > 1) ++wrong;
    if (share > output.result.worst_share) worst = index;
    output.record(wanted[index], found[index]);
  }
  output.result.distance = distance_between(wanted, found);
  output.result.passed = wrong == 0;
  if (wrong == 0) return;
  output.result.note = text("{} of {} values differ; element {} is {:.6g} instead of {:.6g}", wrong,
                            wanted.size(), worst, found[worst], wanted[worst]);
}

bool selects(const Node& node) {
  const auto* control = node.as<ControlFlow>();
  if (control == nullptr) return node.as<TopK>() != nullptr || node.as<NonMaxSuppression>() != nullptr;
  return std::ranges::any_of(control->bodies, [](const Graph& body) { return any_node(body, selects); });
}

std::vector<bool> follows_selection(const Graph& graph) {
  std::vector<bool> follows(graph.values.size(), false);
  for (const Node& node : graph.nodes) {
    const bool selected = selects(node) || std::ranges::any_of(node.inputs, [&](ValueId value) {
                            return value != kNoValue && follows[value];
                          });
    for (const ValueId value : node.outputs) {
      if (value != kNoValue) follows[value] = selected;
    }
  }
  return follows;
}

/// The outputs of a TopK or NMS, seen as one table with a row for each result.
class ResultTable {
 public:
  ResultTable(const std::vector<Output*>& outputs, std::int64_t batch) {
    const Output& lead =
        **std::ranges::max_element(outputs, {}, [](const Output* each) { return each->reference.size(); });
    const auto is_batched = [&](const Tensor& tensor) {
      return tensor.shape().size() >= 2 && tensor.shape()[0] == batch;
    };
    axis_ = is_batched(lead.reference) && is_batched(lead.engine) ? 1 : 0;
    images_ = axis_ == 1 ? batch : 1;
    for (Output* output : outputs) (has_rows_of(*output, lead) ? members_ : counts_).push_back(output);
    for (Output* member : members_) {
      const std::int64_t width = width_of(member->reference);
      columns_.insert(columns_.end(), width, member->tolerance);
      owners_.insert(owners_.end(), width, member);
    }
  }

  /// Replaces the members' verdicts with that of the whole table.
  void match(const TensorTolerance& tolerance) {
    if (members_.empty()) return;
    for (Output* member : members_) member->result.largest_error = member->result.worst_share = 0;
    for (std::int64_t image = 0; image < images_; ++image) match_image(image);
    const double all = 2 * matched_ + stray_ + ties_;
    const bool passed = matched_ > 0 &&
                        stray_ + ties_ <= std::max(2.0, all * kMostTies) + all * tolerance.stray_rows &&
                        stray_ <= all * tolerance.stray_rows;
    std::string note = text("{} rows matched by content", matched_);
    if (ties_ > 0) note += text(", {} tie at the cut-off", ties_);
    if (stray_ > 0) note += text(", {} have no partner", stray_);
    for (Output* member : members_) {
      member->result.passed = passed;
      member->result.note = note;
    }
    for (Output* count : counts_) {
      if (passed && !count->result.passed && counts_rows(*count)) count->result.passed = true;
    }
  }

 private:
  std::int64_t width_of(const Tensor& tensor) const {
    return element_count(Shape(tensor.shape().begin() + axis_ + 1, tensor.shape().end()));
  }

  bool has_rows_of(const Output& output, const Output& lead) const {
    const auto leads_alike = [&](const Tensor& a, const Tensor& b) {
      return a.shape().size() > axis_ && b.shape().size() > axis_ &&
             std::equal(a.shape().begin(), a.shape().begin() + axis_ + 1, b.shape().begin());
    };
    return leads_alike(output.reference, lead.reference) && leads_alike(output.engine, lead.engine) &&
           output.reference.shape().size() == output.engine.shape().size() &&
           width_of(output.reference) == width_of(output.engine);
  }

  /// Whether the output is, on each side, that side's number of rows.
  bool counts_rows(const Output& output) const {
    const auto counts = [&](Tensor Output::*side) {
      return (output.*side).size() == 1 &&
             (output.*side).values<double>()[0] == (members_[0]->*side).shape()[axis_];
    };
    return counts(&Output::reference) && counts(&Output::engine);
  }

  ResultRows rows_of(Tensor Output::*side, std::int64_t image) const {
    ResultRows rows((members_[0]->*side).shape()[axis_]);
    for (const Output* member : members_) {
      const std::int64_t width = width_of(member->*side);
      const double* next = (member->*side).values<double>().data() + image * std::ssize(rows) * width;
      for (std::vector<double>& row : rows) {
        row.insert(row.end(), next, next + width);
        next += width;
      }
    }
    return rows;
  }

  void match_image(std::int64_t image) {
    const ResultRows reference = rows_of(&Output::reference, image);
    const ResultRows engine = rows_of(&Output::engine, image);
    const RowPairing pairing = pair_rows(reference, engine, columns_);
    stray_ += pairing.stray;
    ties_ += pairing.at_cut_off;
    for (std::size_t row = 0; row < reference.size(); ++row) {
      if (pairing.partners[row] < 0) continue;
      ++matched_;
      for (std::size_t column = 0; column < owners_.size(); ++column) {
        owners_[column]->record(reference[row][column], engine[pairing.partners[row]][column]);
      }
    }
  }

  std::size_t axis_ = 0;
  std::int64_t images_ = 1;
  std::vector<Output*> members_;
  std::vector<Output*> counts_;
  std::vector<ColumnTolerance> columns_;
  std::vector<Output*> owners_;  ///< Of each column.
  std::int64_t matched_ = 0;
  std::int64_t stray_ = 0;
  std::int64_t ties_ = 0;
};

}  // namespace

double TensorTolerance::absolute_part(double largest) const {
  return absolute.value_or(of_largest * std::max(largest, 1.0));
}

TensorComparison compare_tensor(const std::string& name, const Tensor& reference, const Tensor& engine,
                                const TensorTolerance& tolerance) {
  Output output = prepare(name, reference, engine, tolerance);
  compare_in_place(output);
  TensorComparison& result = output.result;
  if (!result.passed && tolerance.distance > 0 && result.distance) {
    result.worst_share = *result.distance / tolerance.distance;
    result.passed = result.worst_share <= 1;
    result.note = text("distance {:.3g}", *result.distance);
  }
  return std::move(result);
}

std::vector<TensorComparison> compare_outputs(const Graph& graph, std::int64_t batch, Tensors reference,
                                              Tensors engine, const TensorTolerance& tolerance) {
  std::vector<Output> outputs;
  for (std::size_t index = 0; index < graph.outputs.size(); ++index) {
    outputs.push_back(prepare(graph.outputs[index].name, reference[index], engine[index], tolerance));
    compare_in_place(outputs.back());
  }
  const std::vector<bool> follows = follows_selection(graph);
  std::vector<Output*> selected;
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    outputs[index].result.follows_selection = follows[graph.outputs[index].value];
    if (outputs[index].result.follows_selection) selected.push_back(&outputs[index]);
  }
  if (std::ranges::any_of(selected, [](const Output* output) { return !output->result.passed; })) {
    ResultTable(selected, batch).match(tolerance);
  }
  std::vector<TensorComparison> results;
  for (Output& output : outputs) results.push_back(std::move(output.result));
  return results;
}

}  // namespace boxkiln
