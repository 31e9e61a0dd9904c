// Matrix products.
#pragma once

#include <cstdint>

namespace caffe::fast {

// A view of a matrix whose value (r, c) is data[r * row_stride + c * column_stride].
struct Matrix {
  const float* data;
  int64_t row_stride, column_stride = 1;

  Matrix transposed() const { return {data, column_stride, row_stride}; }
  Matrix from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

// c (m x n, rows `c_stride` apart) = a (m x k) * b (k x n), or with `add`, that plus c.
// Uses all cores, or inside a parallel region the calling one.
void Gemm(int64_t m, int64_t n, int64_t k, Matrix a, Matrix b, float* c, int64_t c_stride,
          bool add = false);

}  // namespace caffe::fast
