#include "build/int8/survey.h"

#include <atomic>
#include <future>

#include "base/cores.h"
#include "base/fail.h"
#include "graph/indexing.h"
#include "graph/ops/epilogue.h"
#include "passes/quantize_layers.h"

namespace boxkiln::int8 {
namespace {

constexpr int kMostThreads = 16;

void add_channels(const Tensor& tensor, std::size_t half, SurveyedTensor& surveyed) {
  if (!tensor || std::ssize(tensor.shape()) <= surveyed.axis ||
      tensor.shape()[surveyed.axis] != std::ssize(surveyed.channels))
    return;
  const Lanes lanes(tensor.shape(), surveyed.axis);
  const std::span<const float> values = tensor.values<float>();
  std::vector<float> own(lanes.count());
  for (std::int64_t channel = 0; channel < lanes.length; ++channel) {
    for (std::int64_t outer = 0; outer < lanes.outer; ++outer) {
      std::ranges::copy(values.subspan((outer * lanes.length + channel) * lanes.inner, lanes.inner),
                        own.begin() + outer * lanes.inner);
    }
    surveyed.channels[channel].halves.at(half).add(own);
  }
}

}  // namespace

Survey::Survey(const Network& network, int threads)
    : threads_(threads > 0 ? threads : std::min(available_cores(), kMostThreads)) {
  const Graph& graph = network.graph;
  for (const Candidate& layer : network.candidates) {
    const Node& node = network.node_of(layer);
    const int axis = channel_axis(graph, node);
    for (const LayerInput input : {kLayerData, kLayerResidual}) {
      const ValueId value = node.input(input);
      if (value == kNoValue || graph.constant(value) != nullptr || tensors_.contains(value)) continue;
      tensors_[value] = {{node.name, input}, axis, std::vector<Channel>(graph.shape(value)[axis])};
    }
  }
}

std::vector<Gauge::Tap> Survey::taps() const {
  std::vector<Gauge::Tap> taps;
  for (const auto& [value, tensor] : tensors_) taps.push_back(tensor.tap);
  return taps;
}

void Survey::add(Tensors tapped) {
  const std::size_t half = pictures_++ % 2;
  std::vector<SurveyedTensor*> tensors;
  for (auto& [value, tensor] : tensors_) tensors.push_back(&tensor);
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t index = next++; index < tensors.size(); index = next++) {
      with_subject(text("the tensor that layer '{}' reads", tensors[index]->tap.node),
                   [&] { add_channels(tapped[index], half, *tensors[index]); });
    }
  };
  std::vector<std::future<void>> helpers;
  for (int thread = 1; thread < threads_; ++thread) helpers.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

const SurveyedTensor* Survey::find(ValueId value) const {
  const auto found = tensors_.find(value);
  return found != tensors_.end() ? &found->second : nullptr;
}

}  // namespace boxkiln::int8
