#pragma once

#include "detect/pipeline/pipeline.h"
#include "detect/results/checkpoint.h"
#include "detect/sources/survey.h"

namespace boxkiln::cli {

/// Tells how `detect` is getting on: a bar on a terminal, and otherwise a line now and then.
class JobProgress {
 public:
  /// The clock starts now.
  JobProgress(stream::Sources sources, const stream::Survey& survey, const stream::Checkpoint& at_start);

  void update(const stream::Checkpoint& now, const stream::Pipeline& pipeline);
  /// "10000 pictures in 0.712 s, 14045 a second", of this run alone.
  std::string summary(const stream::Checkpoint& now) const;

 private:
  void count_in_background();
  double seconds() const;
  std::string line(const stream::Checkpoint& now, std::int64_t dropped) const;

  stream::Sources sources_;
  stream::Survey survey_;
  std::int64_t earlier_results_;
  stream::Clock::time_point start_ = stream::Clock::now();
  double next_shown_;
  double next_printed_;
  std::atomic<std::int64_t> total_ = 0;  ///< 0 until it is known.
  std::jthread counter_;
};

}  // namespace boxkiln::cli
