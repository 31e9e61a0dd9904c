// Parameter gradients that are only computed where they are used, and SGD in one pass.
//
// A cleared diff is just marked as zero. An inner product marks its weight diff as the product of
// two thin matrices, and the update multiplies them out a cache-sized tile at a time. So the
// largest gradients of a net are never stored, unless something else reads them.
#pragma once

#include "caffe/blob.hpp"

namespace caffe {
template <typename Dtype>
class SGDSolver;
}

namespace caffe::fast {

void ClearDiff(Blob<float>* param);
void ClearDiff(Blob<double>* param);

// param's diff (rows x columns) += left' * right, of `samples` rows each.
void AddProductToDiff(const float* left, const float* right, int samples, Blob<float>* param);

// Updates one parameter blob, or returns false to leave it to upstream's code.
bool Update(SGDSolver<float>* solver, int param, float rate);
inline bool Update(SGDSolver<double>*, int, double) { return false; }

}  // namespace caffe::fast
