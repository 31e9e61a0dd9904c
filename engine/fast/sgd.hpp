// Parameter gradients that are only computed where they are used, and SGD in one pass.
//
// A cleared diff is just marked as zero. An inner product marks its weight diff as the product of
// two thin matrices, and the update multiplies them out a cache-sized tile at a time. So the
// largest gradients of a net are never stored, unless something else reads them.
#pragma once

#include <cfloat>

#include "caffe/net.hpp"
#include "engine/base/device.hpp"

namespace caffe {
template <typename Dtype>
class SGDSolver;
}

namespace caffe::fast {

struct SgdStep {
  CAFFE_HOST_DEVICE void Apply(float gradient, float& weight, float& past) const {
    const float update = rate * (gradient * normaliser + decay * weight) + momentum * past;
    past = fabsf(update) < FLT_MIN ? 0 : update;  // Denormal numbers are slow, and linger.
    weight -= past;
  }
  float rate, momentum, decay, normaliser;
  float *weights = nullptr, *history = nullptr;  // set by the device that steps
};

struct ParameterUpdate {
  Blob<float>*param, *history;
  SgdStep step;
};

// False leaves it to upstream's code.
bool ClearDiffs(const Net<float>& net);
inline bool ClearDiffs(const Net<double>&) { return false; }

// param's diff (rows x columns) += left' * right, of `samples` rows each.
void AddProductToDiff(const float* left, const float* right, int samples, Blob<float>* param);

// Says which parameter blobs it has updated. The rest are left to upstream's code.
vector<bool> Update(SGDSolver<float>* solver, float rate);
vector<bool> Update(SGDSolver<double>* solver, double rate);

}  // namespace caffe::fast
