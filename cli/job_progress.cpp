#include "job_progress.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "console.h"

namespace boxkiln::cli {
namespace {

constexpr double kQuietSeconds = 0.5;
constexpr double kSecondsBetweenBars = 0.1;
constexpr double kSecondsBetweenLines = 10;
constexpr int kBarWidth = 20;

std::string clock_time(double seconds) {
  const std::int64_t whole = std::llround(seconds);
  return text("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string describe_rate(double rate) {
  return text("{:.{}f} a second", rate, rate < 100 ? 1 : 0);
}

std::string describe_failures(const stream::Checkpoint& now) {
  return now.failures > 0 ? text(", {} failed", now.failures) : "";
}

}  // namespace

JobProgress::JobProgress(stream::Sources sources, const stream::Survey& survey,
                         const stream::Checkpoint& at_start)
    : sources_(std::move(sources)),
      survey_(survey),
      earlier_results_(at_start.results),
      next_shown_(kQuietSeconds),
      next_printed_(kSecondsBetweenLines) {}

void JobProgress::update(const stream::Checkpoint& now, const stream::Pipeline& pipeline) {
  if (seconds() < next_shown_) return;
  next_shown_ = seconds() + kSecondsBetweenBars;
  if (!counter_.joinable() && survey_.cameras == 0) count_in_background();
  std::int64_t dropped = 0;
  for (const stream::CameraCounts& camera : pipeline.cameras()) dropped += camera.dropped;
  if (show_status(line(now, dropped)) || seconds() < next_printed_) return;
  next_printed_ = seconds() + kSecondsBetweenLines;
  print_notice(line(now, dropped));
}

std::string JobProgress::summary(const stream::Checkpoint& now) const {
  const std::int64_t count = now.results - earlier_results_;
  const char* plural = count == 1 ? "" : "s";
  const std::string pictures = text("picture{}", plural);
  const std::string frames = text("frame{}", plural);
  const std::string both = survey_.pictures == 0 ? frames : text("{} and {}", pictures, frames);
  return text("{} {} in {:.3f} s, {}{}", count, survey_.pictures == survey_.inputs() ? pictures : both,
              seconds(), describe_rate(count / seconds()), describe_failures(now));
}

void JobProgress::count_in_background() {
  counter_ = std::jthread([this](const std::stop_token& stop) {
    // A long video's index is not worth loading twice.
    const bool is_counted = survey_.inputs() < stream::kLargeJob && survey_.videos <= 1;
    const stream::Survey all =
        is_counted ? survey_ : stream::survey(sources_, std::numeric_limits<std::int64_t>::max(), stop);
    total_ = all.cameras == 0 ? all.pictures + all.frames : 0;
  });
}

double JobProgress::seconds() const {
  return std::chrono::duration<double>(stream::Clock::now() - start_).count();
}

std::string JobProgress::line(const stream::Checkpoint& now, std::int64_t dropped) const {
  const std::int64_t done = now.results + now.failures;
  const std::int64_t total = total_;
  const double rate = (now.results - earlier_results_) / seconds();
  const std::string losses = describe_failures(now) + (dropped > 0 ? text(", {} dropped", dropped) : "");
  if (total == 0 || done > total || rate == 0)
    return text("{} done, {}{}", done, describe_rate(rate), losses);
  return text("[{:<{}}] {} of {}, {}, {} left{}", std::string(done * kBarWidth / total, '#'), kBarWidth, done,
              total, describe_rate(rate), clock_time((total - done) / rate), losses);
}

}  // namespace boxkiln::cli
