// Matrix products in float.
//
// A BLAS packs both operands at every call, which costs a quarter of the time on a net's thin
// matrices. Here the left operand is read where it lies, and the right one can be kept packed. Each
// sum runs in one order, whatever the number of threads.
#pragma once

#include <cstdint>

namespace caffe::fast {

// A view of a matrix whose value (r, c) is data[r * row_stride + c * column_stride]. One stride
// is 1.
struct Matrix {
  const float* data;
  int64_t row_stride, column_stride = 1;

  Matrix transposed() const { return {data, column_stride, row_stride}; }
  Matrix from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

// c (m x n, rows `c_stride` apart) = a (m x k) * b (k x n), or with `add`, that plus c.
// Uses all cores, or inside a parallel region the calling one. `paired` rounds both operands to
// bfloat16. It needs AVX-512's instructions for that, contiguous rows of a, and no `add`.
void Gemm(int64_t m, int64_t n, int64_t k, Matrix a, Matrix b, float* c, int64_t c_stride,
          bool add = false, bool paired = false);

// out (rows x rows) = z * z', for about half the work.
void Gram(int64_t rows, int64_t columns, const float* z, float* out);

// A packed k x n matrix is cut into panels of whole vectors, each stored row after row.
class Panels {
 public:
  Panels(int64_t k, int64_t n);
  int64_t size() const { return k_ * padded_; }
  int64_t width() const { return width_; }  // of every panel but the last
  // Where (row, column) lies. The padding must hold finite values.
  int64_t at(int64_t row, int64_t column) const {
    const int64_t first = column & -width_, rest = padded_ - first;
    return first * k_ + row * (rest < width_ ? rest : width_) + column - first;
  }

  // c = a (m x k) * the packed b, on this thread.
  void Multiply(int64_t m, Matrix a, const float* b, float* c, int64_t c_stride) const;
  // The packed c += a (k x depth) * b (depth x n), on this thread; without `add`, =.
  void MultiplyInto(int64_t depth, Matrix a, Matrix b, float* c, bool add) const;

 private:
  int64_t k_, n_, width_, padded_;
};

}  // namespace caffe::fast
