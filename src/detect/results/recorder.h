#pragma once

#include <deque>
#include <future>

#include "boxkiln/engine.h"
#include "detect/results/drawings.h"
#include "detect/results/outputs.h"
#include "detect/results/writers.h"

namespace boxkiln::stream {

struct Job {
  Sources sources;
  Survey survey;
  Outputs outputs;
  /// Whatever changes the boxes, besides the engine.
  std::string settings;
  bool resumes = false;
  Window* window = nullptr;
  Writer* printer = nullptr;
  std::function<void(std::string_view)> notice = [](std::string_view) {};
  std::function<void(std::string_view)> on_fault = [](std::string_view) {};
};

/// Both ends of a pipeline: it gives the inputs that are still to do, and takes their results to the outputs.
/// Its checkpoints let a later run go on from whatever a kill has left.
class Recorder {
 public:
  /// It changes no file yet. Throws if the job is to resume a run that it differs from.
  Recorder(Job job, const Engine& engine);

  /// Of this run and those that it resumes.
  const Checkpoint& progress() const { return checkpoint_; }
  bool can_resume() const { return !checkpoint_path_.empty(); }
  /// Cuts the outputs back to where this run begins.
  void start();

  // For the pipeline's threads.
  std::optional<Input> next_input();
  void prepare(Item& item) const;

  void record(const Items& items);
  void finish(bool is_complete);

 private:
  std::string checkpoint_path() const;
  void resume();
  void pass_finished_inputs();
  void open_files();
  void make_writers();
  void record(Item& item);
  /// An Error is reported, unless it is the system's.
  void attempt(const std::function<void()>& action);
  void report(std::string_view fault);
  void count_input(const Item& item);
  void flush();
  /// The text of a checkpoint for what has been flushed.
  std::string mark();
  void save_now_and_then();

  Job job_;
  std::vector<std::string> labels_;
  SourceWalk walk_;
  OutputNames names_;
  std::deque<Input> unfinished_videos_;

  Checkpoint checkpoint_;
  std::string checkpoint_path_;  ///< Empty if the job cannot be resumed.
  std::map<std::string, OutputFile> files_;
  std::vector<std::unique_ptr<Writer>> own_writers_;
  std::vector<Writer*> writers_;
  Drawings drawings_;
  Clock::time_point last_saved_;
  std::future<void> saving_;
};

}  // namespace boxkiln::stream
