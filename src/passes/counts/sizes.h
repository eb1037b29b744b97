#pragma once

#include "passes/counts/rows.h"

// Shape arithmetic on counts of kept rows, followed without running it.
namespace boxkiln::passes::counts {

/// `factor` or, with flags, that many times the count of rows that they keep.
struct Size {
  std::int64_t factor = 0;
  ValueId flags = kNoValue;

  enum class Form {
    plain,
    capped,   ///< The smaller of that and `most`.
    is_zero,  ///< Whether that is 0.
    sum,      ///< The count, with a factor of 1, plus those of `others`.
  };
  Form form = Form::plain;
  std::int64_t most = 0;
  std::vector<ValueId> others;

  bool is_fixed() const { return flags == kNoValue; }
  /// The flags whose counts it adds up, in order. Empty if it is no such sum; 0 is the sum of none.
  std::optional<std::vector<ValueId>> terms() const;
};

/// A small tensor of them.
struct Sizes {
  TensorType type;
  std::vector<Size> elements;

  /// With that many rows kept. Every element must be plain, or a sum that comes to that many.
  Tensor at(std::int64_t count) const;
};

/// Empty unless the value is computed from constants and the shapes of kept rows alone, in a way known here.
std::optional<Sizes> sizes_of(const Rewriter& rewriter, ValueId value);
/// The same for a value with one element.
std::optional<Size> size_of(const Rewriter& rewriter, ValueId value);

/// The lists that a list of flags was joined from, or else that list alone.
std::vector<ValueId> parts_of(const Rewriter& rewriter, ValueId flags);

}  // namespace boxkiln::passes::counts
