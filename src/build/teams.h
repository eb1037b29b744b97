#pragma once

#include "backend/backend.h"
#include "detect/pipeline/pipeline.h"
#include "detect/sources/survey.h"

// How a job is shared out. It goes by fixed rules and never by timing, so that its boxes are always the same.
namespace boxkiln::stream {

enum class JpegDecoding { automatic, host, device };

struct TeamOptions {
  /// The first is the engine's own.
  std::vector<std::shared_ptr<const Backend>> devices;
  LoadOptions load;
  bool is_engine_file = false;
  bool has_given_batch = false;
  bool draws = false;
  JpegDecoding jpeg = JpegDecoding::automatic;
};

/// "cuda:0,1" gives "cuda:0" and "cuda:1".
std::vector<std::string> split_devices(const std::string& list);

/// Sets the environment for a job that a GPU would decode. Call it before CUDA or any thread has started.
void ask_for_gpu_queues(const Survey& survey, const TeamOptions& options);

/// The threads that read, decode and format.
int count_workers(const LoadOptions& load, const Survey& survey);

/// One for each device, ready to run. The engine must have a recipe.
std::vector<Team> make_teams(const Engine& engine, const Survey& survey, const TeamOptions& options);

}  // namespace boxkiln::stream
