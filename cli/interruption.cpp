#include "interruption.h"

#include <atomic>
#include <chrono>
#include <csignal>

namespace boxkiln::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// `timeout` and others send each signal twice: to the process, and to its group.
constexpr std::chrono::seconds kSameSignal{1};

std::atomic<int> received = 0;
std::atomic<Clock::time_point> first_received;

void die_by(int signal) {
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void on_signal(int signal) {
  if (received == 0) first_received = Clock::now();
  received = signal;
  if (Clock::now() - first_received.load() > kSameSignal) die_by(signal);
}

}  // namespace

Interruption::Interruption() {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, on_signal);
}

Interruption::~Interruption() {
  if (has_come()) return;
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, SIG_DFL);
}

bool Interruption::has_come() {
  return received != 0;
}

void Interruption::pass_on() {
  if (has_come()) die_by(received);
}

}  // namespace boxkiln::cli
