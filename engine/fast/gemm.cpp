#include "engine/fast/gemm.hpp"

#include "engine/fast/buffer.hpp"
#include "engine/fast/gemm_kernel.hpp"
#include "engine/fast/transpose.hpp"

namespace caffe::fast {
namespace {

using namespace gemm;

// A packed block of b, kDepth x kColumns, stays in the second-level cache.
constexpr int64_t kDepth = 384, kColumns = 128;

int64_t RoundUp(int64_t count, int64_t unit) { return (count + unit - 1) / unit * unit; }

template <typename S>
void Pack(int64_t k, int64_t n, Matrix b, float* out) {
  const int64_t whole = b.column_stride == 1 ? n / S::kWidth * S::kWidth : 0;
  for (int64_t row = 0; whole && row < k; ++row) {
    const float* in = b.data + row * b.row_stride;
    for (int64_t first = 0; first < whole; first += S::kWidth) {
      __builtin_prefetch(in + 8 * b.row_stride + first);
      memcpy(out + first * k + row * S::kWidth, in + first, S::kWidth * sizeof(float));
    }
  }
  for (int64_t first = whole; first < n; first += S::kWidth) {
    const int64_t columns = std::min<int64_t>(S::kWidth, n - first),
                  width = RoundUp(columns, S::kLanes);
    float* panel = out + first * k;
    if (columns < width) std::fill_n(panel, k * width, 0);
    if (b.column_stride != 1) {
      Transpose(b.from(0, first).data, b.column_stride, columns, k, panel, width);
      continue;
    }
    for (int64_t row = 0; row < k; ++row)
      std::copy_n(b.from(row, first).data, columns, panel + row * width);
  }
}

// Where the product goes: `stride` between rows, or if that is 0, packed as a matrix of `rows`
// rows.
struct Output {
  float* values;
  int64_t stride;
};

void GemmOnOneThread(int64_t m, int64_t n, int64_t k, Matrix a, Matrix b, Output c, bool add) {
  thread_local Buffer<float> buffer;
  float* packed = buffer.Hold(2 * kDepth * kColumns);
  const int64_t blocks = std::max<int64_t>(1, (k + kDepth - 1) / kDepth),
                block_depth = (k + blocks - 1) / blocks;
  // A second, narrow block would read all of a again for little work.
  const int64_t usual = kDepth / std::max<int64_t>(block_depth, kDepth / 4) * kColumns,
                block_columns = n < 7 * usual / 4 ? 2 * usual : usual;
  WithShape([&](auto shape) {
    using S = decltype(shape);
    alignas(64) float strip[kDepth * 8];
    for (int64_t left = 0; left < n; left += block_columns) {
      const int64_t columns = std::min(block_columns, n - left);
      for (int64_t block = 0; block < blocks; ++block) {
        const int64_t start = block * block_depth, depth = std::min(block_depth, k - start);
        Pack<S>(depth, columns, b.from(start, left), packed);
        for (int64_t top = 0; top < m; top += kRows) {
          const int rows = std::min<int64_t>(kRows, m - top);
          Matrix part = a.from(top, start);
          if (a.column_stride != 1) {  // Far-apart columns would crowd a few cache sets.
            for (int64_t i = 0; i < depth; ++i) {
              const float* column = part.data + i * a.column_stride;
              top + 8 <= m ? memcpy(strip + 8 * i, column, 8 * sizeof(float))
                           : memcpy(strip + 8 * i, column, rows * sizeof(float));
            }
            part = {strip, 1, 8};
          }
          for (int64_t first = 0, panel = 0; first < columns; first += S::kWidth, ++panel) {
            const int width = std::min<int64_t>(S::kWidth, columns - first);
            const int64_t stride = c.stride ? c.stride : RoundUp(width, S::kLanes);
            float* out = c.values + top * stride + (left + first) * (c.stride ? 1 : m);
            const float* upcoming =
                a.column_stride == 1 && panel < kRows ? part.from(kRows + panel, 0).data : strip;
            MultiplyTile<S::kLanes, S::kVectors>({rows, c.stride ? width : int(stride), depth, part,
                                                  packed + first * depth, out, stride,
                                                  add || block > 0, upcoming});
          }
        }
      }
    }
  });
}

// out[i] = the pair of in[i] and in[half + i], or from `whole` on, of in[i] and 0. `out` may be
// `in`.
inline void PairUp(const float* in, int64_t whole, int64_t half, float* out) {
#pragma GCC ivdep
  for (int64_t i = 0; i < whole; ++i) out[i] = Pair(in[i], in[half + i]);
  for (int64_t i = whole; i < half; ++i) out[i] = Pair(in[i], 0);
}

// The same for a whose rows are contiguous, through the processor's products of bfloat16 pairs.
// Each operand is rounded as it passes through the cache: step i of a block is paired with step
// i + half.
void PairedGemmOnOneThread(int64_t m, int64_t n, int64_t k, Matrix a, Matrix b, Output c) {
#ifdef __x86_64__
  using S = Shape<16>;
  constexpr int64_t kHalf = kDepth;
  thread_local Buffer<float> buffer, rounded;
  float* packed = buffer.Hold(2 * kHalf * kColumns);
  const int64_t blocks = std::max<int64_t>(1, (k + 2 * kHalf - 1) / (2 * kHalf)),
                block_depth = (k + blocks - 1) / blocks;
  const bool keeps_a = n > kColumns && m <= 256;  // Few rows are rounded once for all the columns.
  float* strips = rounded.Hold((keeps_a ? m : kRows) * kHalf);
  isa::Avx512(
      [&](int64_t, int64_t) {
        for (int64_t block = 0; block < blocks; ++block) {
          const int64_t start = block * block_depth, depth = std::min(block_depth, k - start),
                        whole = depth / 2, half = depth - whole;
          for (int64_t left = 0; left < n; left += kColumns) {
            const int64_t columns = std::min(kColumns, n - left);
            Pack<S>(depth, columns, b.from(start, left), packed);
            for (int64_t first = 0; first < columns; first += S::kWidth) {
              const int64_t width =
                  RoundUp(std::min<int64_t>(S::kWidth, columns - first), S::kLanes);
              PairUp(packed + first * depth, whole * width, half * width, packed + first * depth);
            }
            for (int64_t top = 0; top < m; top += kRows) {
              const int rows = std::min<int64_t>(kRows, m - top);
              float* strip = strips + (keeps_a ? top * kHalf : 0);
              for (int r = 0; r < rows && !(keeps_a && left); ++r) {
                PairUp(a.from(top + r, start).data, whole, half, strip + r * kHalf);
              }
              for (int64_t first = 0, panel = 0; first < columns; first += S::kWidth, ++panel) {
                for (int64_t r = 3 * panel; !keeps_a && r < 3 * panel + 3; ++r) {
                  for (int64_t i = 0; i < depth; i += 16)
                    __builtin_prefetch(a.from(top + kRows + r, start + i).data, 0, 2);
                }
                MultiplyTile<S::kLanes, S::kVectors, true>(
                    {rows,
                     int(std::min<int64_t>(S::kWidth, columns - first)),
                     half,
                     {strip, kHalf},
                     packed + first * depth,
                     c.values + top * c.stride + left + first,
                     c.stride,
                     block > 0,
                     strip});
              }
            }
          }
        }
      },
      0, 0);
#endif
}

}  // namespace

void Gemm(int64_t m, int64_t n, int64_t k, Matrix a, Matrix b, float* c, int64_t c_stride, bool add,
          bool paired) {
  if (b.column_stride != 1 && n > 2 * m && k > kDepth && !add) {
    // Large weights, stored by output: as the left operand of c' = b' a' they need no packing.
    Buffer<float> transposed;
    Gemm(n, m, k, b.transposed(), a.transposed(), transposed.Hold(n * m), m, false, paired);
    return ParallelRanges(n, m, [&](int64_t begin, int64_t end) {
      Transpose(transposed.get() + begin * m, m, end - begin, m, c + begin, c_stride);
    });
  }
  // A grid of threads, in the shape that reads and packs least.
  const int64_t threads = omp_in_parallel() || m * n * k < (1 << 19) ? 1 : omp_get_max_threads();
  int64_t height = m, width = n, lowest = INT64_MAX;
  for (int64_t down = 1; down <= threads; ++down) {
    const int64_t across = threads / down;
    const int64_t h = RoundUp((m + down - 1) / down, kRows),
                  w = RoundUp((n + across - 1) / across, 16);
    if (const int64_t cost = h * w + 8 * h + 16 * w; cost < lowest)
      lowest = cost, height = h, width = w;
  }
  if (m == 0 || n == 0) return;
  const int64_t across = (n + width - 1) / width;
  ShareOut(
      across * ((m + height - 1) / height), height * width * k, [&](int64_t begin, int64_t end) {
        for (int64_t part = begin; part < end; ++part) {
          const int64_t top = part / across * height, left = part % across * width;
          const int64_t rows = std::min(height, m - top), columns = std::min(width, n - left);
          const Output out{c + top * c_stride + left, c_stride};
          paired ? PairedGemmOnOneThread(rows, columns, k, a.from(top, 0), b.from(0, left), out)
                 : GemmOnOneThread(rows, columns, k, a.from(top, 0), b.from(0, left), out, add);
        }
      });
}

// Bands of columns, each down to the diagonal and then mirrored. Short bands pair with long ones.
void Gram(int64_t rows, int64_t columns, const float* z, float* out) {
  const Matrix matrix{z, columns};
  const int64_t width = std::clamp<int64_t>(RoundUp(rows / 8, 32), 32, kColumns),
                bands = (rows + width - 1) / width;
  if (columns < kDepth / 4 || bands < 2 * omp_get_max_threads()) {
    return Gemm(rows, rows, columns, matrix, matrix.transposed(), out, rows);
  }
  ShareOut(bands, width * rows * columns, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t left = (i % 2 ? bands - 1 - i / 2 : i / 2) * width,
                    count = std::min(width, rows - left);
      GemmOnOneThread(left + count, count, columns, matrix, matrix.from(left, 0).transposed(),
                      {out + left, rows}, false);
      Vectorised(0, 0, [=](int64_t, int64_t) {
        Transpose(out + left, rows, left, count, out + left * rows, rows);
      });
    }
  });
}

Panels::Panels(int64_t k, int64_t n) : k_(k), n_(n) {
  WithShape([&](auto shape) { width_ = shape.kWidth, padded_ = RoundUp(n, shape.kLanes); });
}

// A panel stays in the first-level cache while the rows of a pass by, and the next one is fetched.
void Panels::Multiply(int64_t m, Matrix a, const float* b, float* c, int64_t c_stride) const {
  WithShape([&](auto shape) {
    using S = decltype(shape);
    for (int64_t first = 0; first < n_; first += S::kWidth) {
      const int width = std::min<int64_t>(S::kWidth, n_ - first);
      const float* panel = b + first * k_;
      for (int64_t top = 0, strip = 0; top < m; top += kRows, ++strip) {
        const float* upcoming = strip < S::kWidth ? panel + (S::kWidth + strip) * k_ : panel;
        MultiplyTile<S::kLanes, S::kVectors>({int(std::min<int64_t>(kRows, m - top)), width, k_,
                                              a.from(top, 0), panel, c + top * c_stride + first,
                                              c_stride, false, upcoming});
      }
    }
  });
}

void Panels::MultiplyInto(int64_t depth, Matrix a, Matrix b, float* c, bool add) const {
  GemmOnOneThread(k_, n_, depth, a, b, {c, 0}, add);
}

}  // namespace caffe::fast
