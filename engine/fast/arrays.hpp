// Small parallel operations on arrays.
#pragma once

#include <cstring>
#include <vector>

#include "engine/base/parallel_for.hpp"

namespace caffe::fast {

inline void Copy(const float* in, int64_t count, float* out) {
  if (in == out) return;
  ShareOut(count, 1, [=](int64_t begin, int64_t end) {
    memcpy(out + begin, in + begin, (end - begin) * sizeof(float));
  });
}

inline void Zero(int64_t count, float* out) {
  ParallelMap(count, [=](int64_t i) { out[i] = 0; });
}

// sums[column] += the sum over rows of term(index, column). The order of additions is fixed,
// whatever the number of threads.
template <typename T, typename Term>
void AddColumnSums(int64_t rows, int columns, T* sums, Term term) {
  const int64_t parts = std::clamp<int64_t>(rows / 64, 1, 64);
  std::vector<T> partial(parts * columns);
  ParallelFor(parts, rows / parts * columns, [=, all = partial.data()](int64_t part) {
    T* sum = all + part * columns;
    for (int64_t row = rows * part / parts; row < rows * (part + 1) / parts; ++row) {
#pragma GCC ivdep
      for (int64_t c = 0; c < columns; ++c) sum[c] += term(row * columns + c, c);
    }
  });
  for (int64_t part = 0; part < parts; ++part) {
    for (int c = 0; c < columns; ++c) sums[c] += partial[part * columns + c];
  }
}

}  // namespace caffe::fast
