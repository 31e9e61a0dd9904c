// A weight gradient's left operand has passed back through ReLU and dropout, and is mostly zeros.
#pragma once

#include "engine/fast/gemm.hpp"

namespace caffe::fast {

// As Gemm, with each sum in the same order. It skips the zeros of `a` where that is faster.
void SparseGemm(int64_t m, int64_t n, int64_t k, Matrix a, Matrix b, float* c, int64_t c_stride,
                bool add = false);

}  // namespace caffe::fast
