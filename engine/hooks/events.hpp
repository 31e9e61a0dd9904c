// `caffe train -events FILE` reports as data what its log says in words: a JSON line for each
// Event (engine/engine.proto).
#pragma once

#include "caffe/net.hpp"

namespace caffe::events {

// Until this is called, nothing is reported. The file is appended to.
void Open(const string& path);
void Report(const Event& event);

inline Event At(int iteration, Event::Kind kind) {
  Event event;
  event.set_kind(kind);
  event.set_iteration(iteration);
  return event;
}

template <typename Dtype>
void ReportStep(const Net<Dtype>& net, int iteration) {
  Event event = At(iteration, Event::STEP);
  for (int index : net.output_blob_indices()) {
    const Blob<Dtype>& blob = *net.blobs()[index];
    if (blob.count() == 1) (*event.mutable_outputs())[net.blob_names()[index]] = *blob.cpu_data();
  }
  Report(event);
}

}  // namespace caffe::events
