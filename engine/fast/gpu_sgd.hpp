// engine/fast/sgd.hpp on the GPU: one kernel clears all diffs, and one updates all weights. Large
// diffs are only marked as cleared, or as holding the update.
#pragma once

#include "engine/fast/sgd.hpp"

namespace caffe::gpu {

void ClearDiffs(const Net<float>& net);
void AddProductToDiff(const float* left, const float* right, int samples, Blob<float>* param);
void Step(const vector<fast::ParameterUpdate>& updates);

}  // namespace caffe::gpu
