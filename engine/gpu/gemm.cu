#include "engine/base/run.hpp"
#include "engine/gpu/gemm.hpp"
#include "engine/gpu/split_gemm.cuh"

namespace caffe::gpu {
namespace {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
__device__ int has_warpgroups = 1;
#else
__device__ int has_warpgroups = 0;
#endif

// Whether this GPU runs the code that was compiled for Hopper (architecture 90a).
struct Warpgroups {
  Warpgroups() { CUDA_CHECK(cudaMemcpyFromSymbol(&available, has_warpgroups, sizeof available)); }
  int available;
};

constexpr double kLarge = 1 << 27;  // multiplications. Below that, launches take the time.

bool Splits(bool trans_a, bool trans_b, int m, int n, int k, const float* a, const float* b,
            const float* c, int matrices) {
  const bool aligned = ((trans_a ? m : k) | (trans_b ? k : 0) | n) % 4 == 0 &&
                       (uintptr_t(a) | uintptr_t(b) | uintptr_t(c)) % 16 == 0;
  return aligned && !(trans_a && trans_b) && double(m) * n * k * matrices > kLarge &&
         std::min(m, n) >= 48 && k >= split::kDepth && PerDevice<Warpgroups>().available;
}

// Sets the tiles and parts, by an estimate of the cycles, and returns the tiles' width. Few tiles
// leave processors idle, unless the depth is cut in parts.
int Divide(split::Product* product, int matrices, bool symmetric) {
  const int m = product->a.size, n = product->b.size, processors = PerDevice<Processors>().count;
  const int slices = Blocks(product->a.depth, split::kDepth), down = Blocks(m, split::kHeight);
  double lowest = INFINITY;
  int best = 0;
  for (int width : {128, 96}) {
    for (int most = 1; most <= (matrices > 1 ? 1 : std::min(slices, 48)); ++most) {
      const int each = Blocks(slices, most), parts = Blocks(slices, each),
                across = Blocks(n, width);
      const bool upper = symmetric && parts > 1 && width == split::kHeight;
      const int tiles = upper ? down * (down + 1) / 2 : down * across,
                jobs = matrices * tiles * parts;
      const double summing = parts > 1 ? 3000 + 0.004 * m * n * parts / (1 + upper) : 0;
      const double cycles =
          Blocks(jobs, processors) * (each * (700. + 11 * width) + 8 * width) + summing;
      if (cycles >= lowest) continue;
      lowest = cycles, best = width;
      product->upper = upper, product->across = across, product->tiles = tiles,
      product->jobs = jobs;
      product->parts = parts, product->part_depth = each * split::kDepth;
    }
  }
  return best;
}

struct Parts : Buffer {};
struct Addresses : Buffer {};

template <bool kTransA, bool kTransB>
void SplitGemm(int m, int n, int k, const float* a, const float* b, float* c, int matrices,
               bool symmetric) {
  split::Product product{{a, m, k}, {b, n, k}, c};
  const int width = Divide(&product, matrices, symmetric), parts = product.parts, size = m * n;
  if (parts > 1) product.out = PerDevice<Parts>().Hold<float>(size_t(parts) * size);
  (width == 96 ? split::Multiply<96, kTransA, kTransB>
               : split::Multiply<128, kTransA, kTransB>)(product);
  if (parts == 1) return;
  Each(size, [=, partial = product.out, upper = product.upper] __device__(int i) {
    const int row = i / n, column = i % n;
    if (upper && column < row) return;
    float sum = 0;
#pragma unroll 8
    for (int part = 0; part < parts; ++part) sum += partial[size_t(part) * size + i];
    c[i] = sum;
    if (upper) c[column * n + row] = sum;
  });
}

}  // namespace

void Gram(int rows, int columns, const float* z, float* out) {
  if (!Splits(false, true, rows, rows, columns, z, z, out, 1))
    return Gemm(false, true, rows, rows, columns, z, z, false, out);
  SplitGemm<false, true>(rows, rows, columns, z, z, out, 1, true);
}

void Gemm(bool trans_a, bool trans_b, int m, int n, int k, const float* a, const float* b, bool add,
          float* c, bool rounded, Batch batch) {
  if (m == 0 || n == 0) return;
  if (!add && !rounded && Splits(trans_a, trans_b, m, n, k, a, b, c, batch.count)) {
    const auto gemm = trans_a   ? SplitGemm<true, false>
                      : trans_b ? SplitGemm<false, true>
                                : SplitGemm<false, false>;
    return gemm(m, n, k, a, b, c, batch.count, false);
  }
  // cuBLAS is column-major, and so computes c' = b' a'.
  const float alpha = 1, beta = add;
  const auto operation = [](bool transposed) { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const int a_width = std::max(1, trans_a ? m : k), b_width = std::max(1, trans_b ? k : n);
  const auto type = rounded ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  if (batch.count == 1) {  // Only this form splits a long sum over the processors.
    CUBLAS_CHECK(cublasGemmEx(Caffe::cublas_handle(), operation(trans_b), operation(trans_a), n, m,
                              k, &alpha, b, CUDA_R_32F, b_width, a, CUDA_R_32F, a_width, &beta, c,
                              CUDA_R_32F, n, type, CUBLAS_GEMM_DEFAULT));
    return;
  }
  CUBLAS_CHECK(cublasGemmStridedBatchedEx(
      Caffe::cublas_handle(), operation(trans_b), operation(trans_a), n, m, k, &alpha, b,
      CUDA_R_32F, b_width, int64_t(k) * n, a, CUDA_R_32F, a_width, int64_t(m) * k, &beta, c,
      CUDA_R_32F, n, int64_t(m) * n, batch.count, type, CUBLAS_GEMM_DEFAULT));
}

void Products(int outer, int inner, int m, int n, int k, Stack<const float> a, Stack<const float> b,
              Stack<float> c) {
  const int count = outer * inner;
  if (count == 0) return;
  const void** starts = PerDevice<Addresses>().Hold<const void*>(3 * count);
  Each(count, [=] __device__(int index) {
    const int o = index / inner, i = index % inner;
    starts[index] = &a.at(o, i, 0, 0);
    starts[count + index] = &b.at(o, i, 0, 0);
    starts[2 * count + index] = &c.at(o, i, 0, 0);
  });
  // With both strides 1, a matrix is a single row or column, and this tells which.
  const bool trans_a = a.column != 1 || a.row < k, trans_b = b.column != 1 || b.row < n;
  const float alpha = 1, beta = 0;
  CUBLAS_CHECK(cublasGemmBatchedEx(Caffe::cublas_handle(), trans_b ? CUBLAS_OP_T : CUBLAS_OP_N,
                                   trans_a ? CUBLAS_OP_T : CUBLAS_OP_N, n, m, k, &alpha,
                                   starts + count, CUDA_R_32F, trans_b ? b.column : b.row, starts,
                                   CUDA_R_32F, trans_a ? a.column : a.row, &beta,
                                   const_cast<void**>(starts + 2 * count), CUDA_R_32F, c.row, count,
                                   CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
}

bool MayRound() { return Run::Get().precision != SolverParameter::FLOAT32; }

}  // namespace caffe::gpu
