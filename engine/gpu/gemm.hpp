// Row-major matrix products: split_gemm.cuh where that serves, and otherwise cuBLAS.
#pragma once

#include "engine/base/device.hpp"

namespace caffe::gpu {

// `count` matrices that follow each other in memory.
struct Batch {
  int count = 1;
};

// c (m x n) = a b, plus c if `add`. With `rounded`, the operands may be rounded to TF32.
void Gemm(bool trans_a, bool trans_b, int m, int n, int k, const float* a, const float* b, bool add,
          float* c, bool rounded = false, Batch batch = {});

// c = a b for each of the outer x inner matrices. The columns of c are 1 apart.
void Products(int outer, int inner, int m, int n, int k, Stack<const float> a, Stack<const float> b,
              Stack<float> c);

// out (rows x rows) = z z'
void Gram(int rows, int columns, const float* z, float* out);

// Whether the solver lets inner products round their operands now. Memory speed bounds those
// products, so bfloat16 would be no faster than TF32.
bool MayRound();

}  // namespace caffe::gpu
