// Matrix transposition on one thread. Call it inside Vectorised or a parallel loop.
#pragma once

#include <cstdint>

namespace caffe::fast {

// Three rounds of shuffles, on single values, pairs and halves.
inline void Transpose8x8(const float* in, int64_t in_stride, float* out, int64_t out_stride) {
  typedef float Row __attribute__((vector_size(32), aligned(4)));
  typedef int Picks __attribute__((vector_size(32)));
  Row a[8], b[8];
#pragma GCC unroll 8
  for (int i = 0; i < 8; ++i) a[i] = *reinterpret_cast<const Row*>(in + i * in_stride);
#pragma GCC unroll 4
  for (int i = 0; i < 8; i += 2) {
    b[i] = __builtin_shuffle(a[i], a[i + 1], Picks{0, 8, 1, 9, 4, 12, 5, 13});
    b[i + 1] = __builtin_shuffle(a[i], a[i + 1], Picks{2, 10, 3, 11, 6, 14, 7, 15});
  }
#pragma GCC unroll 4
  for (int i = 0; i < 8; i += 2) {
    const int from = i / 4 * 4 + i / 2 % 2;
    a[i] = __builtin_shuffle(b[from], b[from + 2], Picks{0, 1, 8, 9, 4, 5, 12, 13});
    a[i + 1] = __builtin_shuffle(b[from], b[from + 2], Picks{2, 3, 10, 11, 6, 7, 14, 15});
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    *reinterpret_cast<Row*>(out + i * out_stride) =
        __builtin_shuffle(a[i], a[i + 4], Picks{0, 1, 2, 3, 8, 9, 10, 11});
    *reinterpret_cast<Row*>(out + (i + 4) * out_stride) =
        __builtin_shuffle(a[i], a[i + 4], Picks{4, 5, 6, 7, 12, 13, 14, 15});
  }
}

// out[c][r] = in[r][c]
inline void Transpose(const float* in, int64_t in_stride, int64_t rows, int64_t columns, float* out,
                      int64_t out_stride) {
  if (rows == 3 && out_stride == 3) {  // colour planes to pixels
#pragma GCC ivdep
    for (int64_t c = 0; c < columns; ++c) {
      for (int r = 0; r < 3; ++r) out[c * 3 + r] = in[r * in_stride + c];
    }
    return;
  }
  const int64_t whole_rows = rows / 8 * 8, whole_columns = columns / 8 * 8;
  for (int64_t band = 0; band < whole_rows; band += 16) {  // a cache line of each output row
    for (int64_t c = 0; c < whole_columns; c += 8) {
      for (int64_t r = band; r < band + 16 && r < whole_rows; r += 8) {
        Transpose8x8(in + r * in_stride + c, in_stride, out + c * out_stride + r, out_stride);
      }
    }
  }
  for (int64_t c = whole_columns; c < columns; ++c) {
    for (int64_t r = 0; r < whole_rows; ++r) out[c * out_stride + r] = in[r * in_stride + c];
  }
  for (int64_t r = whole_rows; r < rows; ++r) {
    for (int64_t c = 0; c < columns; ++c) out[c * out_stride + r] = in[r * in_stride + c];
  }
}

}  // namespace caffe::fast
