#include "engine/fast/sparse_gemm.hpp"

#include <vector>

#include "engine/fast/buffer.hpp"
#include "engine/fast/gemm_kernel.hpp"

namespace caffe::fast {
namespace {

constexpr int kVectors = 8;  // Enough sums that no addition waits for the last.
constexpr int64_t kUnit = 128, kDeepest = 256;
constexpr double kDensest = 0.35;

struct Entry {
  int place;
  float value;
};

int64_t CountNonzero(int64_t m, int64_t k, Matrix a) {
  int64_t count = 0;
  Vectorised(0, 0, [=, &count](int64_t, int64_t) {
    for (int64_t i = 0; i < k; ++i) {
      int part = 0;
      for (int64_t row = 0; row < m; ++row) part += a.data[i * a.column_stride + row] != 0;
      count += part;
    }
  });
  return count;
}

}  // namespace

void SparseGemm(int64_t m, int64_t n, int64_t k, Matrix a, Matrix b, float* c, int64_t c_stride,
                bool add) {
  const int64_t whole = n / kUnit * kUnit;
  const bool fits =
      whole >= 2 * kUnit && k <= kDeepest && a.row_stride == 1 && b.column_stride == 1;
  const int64_t nonzero = fits ? CountNonzero(m, k, a) : 0;
  if (!fits || nonzero > kDensest * m * k) return Gemm(m, n, k, a, b, c, c_stride, add);

  std::vector<Entry> entries(nonzero + 1);
  std::vector<const Entry*> starts(m + 1, entries.data());
  Entry* next = entries.data();
  for (int64_t row = 0; row < m; starts[++row] = next) {
    for (int i = 0; i < k; ++i) {
      *next = {i, a.data[i * a.column_stride + row]};
      next += next->value != 0;
    }
  }
  ShareOut(whole / kUnit, nonzero * kUnit, [&](int64_t begin, int64_t end) {
    thread_local Buffer<float> buffer;
    float* panel = buffer.Hold(kDeepest * kUnit);
    gemm::WithShape([=, rows = starts.data()](auto shape) {
      constexpr int kLanes = decltype(shape)::kLanes, kWidth = kLanes * kVectors;
      typedef float Vector
          __attribute__((vector_size(kLanes * sizeof(float)), aligned(sizeof(float))));
      for (int64_t left = begin * kUnit; left < end * kUnit; left += kWidth) {
        for (int64_t i = 0; i < k; ++i)
          memcpy(panel + i * kWidth, b.from(i, left).data, kWidth * sizeof(float));
        for (int64_t row = 0; row < m; ++row) {
          Vector sums[kVectors] = {}, *out = reinterpret_cast<Vector*>(c + row * c_stride + left);
          for (const Entry* entry = rows[row]; entry < rows[row + 1]; ++entry) {
            const Vector* values = reinterpret_cast<const Vector*>(panel + entry->place * kWidth);
#pragma GCC unroll 8
            for (int v = 0; v < kVectors; ++v) sums[v] += entry->value * values[v];
          }
#pragma GCC unroll 8
          for (int v = 0; v < kVectors; ++v) out[v] = add ? out[v] + sums[v] : sums[v];
        }
      }
    });
  });
  Gemm(m, n - whole, k, a, b.from(0, whole), c + whole, c_stride, add);
}

}  // namespace caffe::fast
