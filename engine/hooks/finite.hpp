// Training stops at the first NaN or infinity, before it can reach a snapshot.
#pragma once

#include <atomic>

#include "caffe/net.hpp"
#include "engine/base/parallel_for.hpp"
#include "engine/hooks/events.hpp"

namespace caffe {

template <typename Dtype>
bool IsFinite(const Blob<Dtype>& blob) {
  if (blob.data()->head() == SyncedMemory::UNINITIALIZED) return true;
  const Dtype* values = blob.cpu_data();
  std::atomic<bool> finite = true;
  ParallelRanges(blob.count(), 1, [&finite, values](int64_t begin, int64_t end) {
    int others = 0;
    for (int64_t i = begin; i < end; ++i) others += !std::isfinite(values[i]);
    if (others) finite = false;
  });
  return finite;
}

[[noreturn]] inline void Diverged(const string& what, int iteration) {
  events::Report(events::At(iteration, Event::DIVERGED));
  LOG(FATAL) << what << " at iteration " << iteration
             << ". Earlier snapshots are intact. Check the data, or lower base_lr.";
}

inline void RequireFiniteOutput(bool finite, const string& layer, int iteration) {
  if (!finite) Diverged("Layer '" + layer + "' gave NaN or infinity", iteration);
}

template <typename Dtype>
void RequireFiniteLoss(const Net<Dtype>& net, Dtype loss, int iteration) {
  if (std::isfinite(loss)) return;
  for (size_t i = 0; i < net.layers().size(); ++i) {
    for (const Blob<Dtype>* top : net.top_vecs()[i]) {
      RequireFiniteOutput(IsFinite(*top), net.layer_names()[i], iteration);
    }
  }
  Diverged("The loss overflowed", iteration);
}

template <typename Dtype>
void RequireFiniteWeights(const Net<Dtype>& net, int iteration) {
  for (const auto& layer : net.layers()) {
    for (const auto& blob : layer->blobs()) {
      if (IsFinite(*blob)) continue;
      Diverged("Layer '" + layer->layer_param().name() + "' has NaN or infinite weights",
               iteration);
    }
  }
}

}  // namespace caffe
