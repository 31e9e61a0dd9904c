// Weighted loss terms that the GPU writes to the host as it reaches them.
#pragma once

#include "caffe/blob.hpp"

namespace caffe::gpu {

struct LossTerm {
  int layer;
  float value;
};

class LossQueue {
 public:
  virtual ~LossQueue() = default;
  // Queues the dot product of the top's data and diff.
  virtual void Add(int layer, const Blob<float>& top) = 0;
  virtual size_t size() const = 0;
  // Waits for the terms since the last call.
  virtual vector<LossTerm> Take() = 0;
};

std::unique_ptr<LossQueue> CreateLossQueue();

}  // namespace caffe::gpu
