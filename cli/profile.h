#pragma once

#include "check/benchmark.h"
#include "json.h"

// The times of a benchmark's steps, for people and for programs.
namespace boxkiln::cli {

void print_profile(const BenchResult& result);

/// Adds "steps", and "peaks" if they are known.
void add_profile(const BenchResult& result, Json& report);

/// In Chrome's trace format, which Perfetto opens. Steps are timed one by one, so they are laid end to end.
void write_trace(const std::string& path, const BenchResult& result, const std::string& title);

}  // namespace boxkiln::cli
