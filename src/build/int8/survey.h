#pragma once

#include "build/gauge.h"
#include "build/int8/candidates.h"
#include "build/int8/spread.h"

namespace boxkiln::int8 {

/// A tensor that a candidate reads.
struct SurveyedTensor {
  Gauge::Tap tap;
  int axis = 1;  ///< That of its channels.
  std::vector<Channel> channels;
};

/// Gathers, picture by picture, how the tensors that a network's candidates read are spread.
class Survey {
 public:
  Survey(const Network& network, int threads);

  std::vector<Gauge::Tap> taps() const;
  /// One picture's tensors, in the order of the taps.
  void add(Tensors tapped);

  /// Null unless the value is among them.
  const SurveyedTensor* find(ValueId value) const;

 private:
  int threads_;
  std::size_t pictures_ = 0;
  std::map<ValueId, SurveyedTensor> tensors_;
};

}  // namespace boxkiln::int8
