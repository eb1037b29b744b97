#include <limits>

#include "backend/cpu/kernels/functions.h"

namespace boxkiln::cpu {
namespace BOXKILN_ISA {
namespace {

using Mode = LinesJob::Mode;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// One line, whose elements are spread over the lanes.
struct OneLine {
  const float* input;
  float* output;
  Index length;

  /// Calls `action(position, lanes, value, write)` for each vector; `write` stores at that position.
  template <class Action>
  BOXKILN_INLINE void visit(const float* from, Action action) const {
    for_vectors(
        length, [&](Index at, Index count) __attribute__((always_inline)) {
          action(at, count, load(from + at, count), [&](Vec value) { store(output + at, value, count); });
        });
  }
  static BOXKILN_INLINE Vec masked(Vec value, Index count, float neutral) {
    return count == kLanes ? value : (lane_numbers() < static_cast<int>(count) ? value : splat(neutral));
  }
  template <class Combine>
  static BOXKILN_INLINE Vec total(Vec partial, Combine combine) {
    return across_lanes(partial, combine);
  }
  void write_result(Vec value) const { *output = value[0]; }
};

/// Adjacent lines, one in each lane.
struct ManyLines {
  const float* input;
  float* output;
  Index length;
  Index lanes;
  Index input_stride;
  Index output_stride;

  template <class Action>
  BOXKILN_INLINE void visit(const float* from, Action action) const {
    const Index stride = from == input ? input_stride : output_stride;
    for (Index at = 0; at < length; ++at) {
      action(at, lanes, load(from + at * stride, lanes),
             [&](Vec value) { store(output + at * output_stride, value, lanes); });
    }
  }
  static BOXKILN_INLINE Vec masked(Vec value, Index /*count*/, float /*neutral*/) { return value; }
  template <class Combine>
  static BOXKILN_INLINE Vec total(Vec partial, Combine /*combine*/) {
    return partial;
  }
  void write_result(Vec value) const { store(output, value, lanes); }
};

constexpr auto kAdd = [](Vec a, Vec b) { return a + b; };
constexpr auto kLarger = [](Vec a, Vec b) { return max(b, a); };
// NOLINTBEGIN(misc-redundant-expression): only NaN differs from itself.
constexpr auto kLargerOrNan = [](Vec a, Vec b) { return b != b ? b : max(b, a); };
constexpr auto kSmallerOrNan = [](Vec a, Vec b) { return b != b ? b : min(b, a); };
// NOLINTEND(misc-redundant-expression)
constexpr auto kItself = [](Vec value, auto /*write*/) { return value; };

/// Combines `term(value, write)` over each line.
template <class Line, class Combine, class Term = decltype(kItself)>
BOXKILN_INLINE Vec fold(const Line& line, float neutral, Combine combine, Term term = kItself) {
  Vec partial = splat(neutral);
  line.visit(
      line.input, [&](Index, Index count, Vec value, auto write) __attribute__((always_inline)) {
        partial = combine(partial, Line::masked(term(value, write), count, neutral));
      });
  return Line::total(partial, combine);
}

template <class Line>
BOXKILN_INLINE void softmax(const Line& line) {
  const Vec largest = fold(line, -kInfinity, kLarger);
  const Vec scale = 1.0F / fold(line, 0, kAdd, [&](Vec value, auto write) {
                      const Vec power = quick_exp(value - largest);
                      write(power);
                      return power;
                    });
  line.visit(line.output, [&](Index, Index, Vec power, auto write) { write(power * scale); });
}

/// A line that fits one vector stays in its register.
BOXKILN_INLINE void short_softmax(const OneLine& line) {
  const Vec value = OneLine::masked(load(line.input, line.length), line.length, -kInfinity);
  const Vec power = quick_exp(value - across_lanes(value, kLarger));
  store(line.output, power / sum_of_lanes(power), line.length);
}

void layer_norm(const LinesJob& job, const OneLine& line) {
  const auto length = static_cast<float>(line.length);
  const Vec mean = fold(line, 0, kAdd) / length;
  const Vec squares = fold(line, 0, kAdd, [&](Vec value, auto) { return (value - mean) * (value - mean); });
  const float factor = 1 / __builtin_sqrtf(squares[0] / length + job.epsilon);
  line.visit(line.input, [&](Index at, Index count, Vec value, auto write) {
    const Vec scaled = (value - mean) * factor * load(job.scale + at, count);
    write(job.bias != nullptr ? scaled + load(job.bias + at, count) : scaled);
  });
}

/// Long sums go in stretches, so that rounding does not pile up.
template <class Line>
BOXKILN_INLINE Vec sum(const Line& line, Index stride) {
  constexpr Index kStretch = 1024;
  Vec total{};
  for (Index at = 0; at < line.length; at += kStretch) {
    Line part = line;
    part.input += at * stride;
    part.length = std::min(kStretch, line.length - at);
    total += fold(part, 0, kAdd);
  }
  return total;
}

template <class Line>
BOXKILN_INLINE void run_line(const LinesJob& job, const Line& line) {
  switch (job.mode) {
    case Mode::sum:
    case Mode::mean:
      return line.write_result(sum(line, job.input.element_stride) /
                               (job.mode == Mode::mean ? line.length : 1.0F));
    case Mode::max:
      return line.write_result(fold(line, -kInfinity, kLargerOrNan));
    case Mode::min:
      return line.write_result(fold(line, kInfinity, kSmallerOrNan));
    default:
      return softmax(line);
  }
}

void run(const LinesJob& job) {
  const Lines& lines = job.input;
  const Index kept = job.mode == Mode::softmax || job.mode == Mode::layer_norm ? lines.length : 1;
  for (Index bundle = job.bundles.begin; bundle < job.bundles.end; ++bundle) {
    const float* input = lines.data + bundle * lines.bundle_stride;
    float* output = job.output + bundle * kept * lines.width;
    if (lines.width > 1) {
      for (Index at = job.across.begin; at < job.across.end; at += kLanes) {
        run_line(job, ManyLines{input + at, output + at, lines.length, job.across.end - at,
                                lines.element_stride, lines.width});
      }
    } else if (job.mode == Mode::layer_norm) {
      layer_norm(job, {input, output, lines.length});
    } else if (job.mode == Mode::softmax && lines.length <= kLanes) {
      short_softmax({input, output, lines.length});
    } else {
      run_line(job, OneLine{input, output, lines.length});
    }
  }
}

}  // namespace
}  // namespace BOXKILN_ISA

BOXKILN_KERNEL(LinesJob)

}  // namespace boxkiln::cpu
