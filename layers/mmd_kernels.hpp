// The arithmetic of MMDLoss on single values: Gaussian kernels, their weights, and quadruples.
#pragma once

#include "layers/device_layer.hpp"

namespace caffe::mmd {

constexpr int kMaxKernels = 64;

template <typename T>
CAFFE_HOST_DEVICE T MedianOfThree(T a, T b, T c) {
  const T low = a < b ? a : b, high = a < b ? b : a, capped = c < high ? c : high;
  return capped < low ? low : capped;
}

// Rows (s1, s2, t1, t2) of the pooled batch, uniform over s1 != s2 and t1 != t2.
CAFFE_HOST_DEVICE inline void DrawQuadruple(uint64_t key, int index, int sources, int targets,
                                            int* rows) {
  for (int side = 0; side < 2; ++side) {
    const int count = side ? targets : sources, draw = 4 * index + 2 * side;
    const int first = Draw(key, draw) % count, step = 1 + Draw(key, draw + 1) % (count - 1);
    rows[2 * side] = side * sources + first;
    rows[2 * side + 1] = side * sources + (first + step) % count;
  }
}

template <typename T>
CAFFE_HOST_DEVICE T Covariance(const T* a, const T* b, int count) {
  double sum_a = 0, sum_b = 0, products = 0;
  for (int i = 0; i < count; ++i) sum_a += a[i], sum_b += b[i], products += double(a[i]) * b[i];
  return (products - sum_a * sum_b / count) / (count - 1);
}

// W_ij of the estimators over all pairs. The diagonal adds nothing, since k(0) - k(0) = 0.
template <typename T>
struct AllPairs {
  CAFFE_HOST_DEVICE T operator()(int i, int j) const {
    const T same = Choose(i < sources, within_source, within_target);
    return Choose(i == j, 0, Choose((i < sources) == (j < sources), same, across));
  }
  // By value, since a choice between members is a branch to the compiler, and stops vectorising.
  CAFFE_HOST_DEVICE static T Choose(bool first, T a, T b) { return first ? a : b; }
  int sources;
  T within_source, within_target, across;
};

template <typename T>
struct Mixture {
  T value, slope;  // k(d) - k(0), and k'(d)
};

// A view of what the layer keeps on the device between batches. Snapshots store it in this order.
template <typename T>
struct State {
  static int Size(int kernels) { return 2 + kernels * (3 + kernels); }
  CAFFE_HOST_DEVICE T& gamma() const { return values[0]; }    // 1 / bandwidth; 0 if there is none
  CAFFE_HOST_DEVICE T& batches() const { return values[1]; }  // summed in the last two arrays
  CAFFE_HOST_DEVICE T* multiples() const { return values + 2; }
  CAFFE_HOST_DEVICE T* betas() const { return multiples() + kernels; }
  CAFFE_HOST_DEVICE T* discrepancies() const { return betas() + kernels; }
  CAFFE_HOST_DEVICE T* covariances() const { return discrepancies() + kernels; }

  CAFFE_HOST_DEVICE void SetBandwidth(T bandwidth, bool keep_first) const {
    constexpr T kTiny = 1e-30;  // Rows this close are identical, and the reciprocal could overflow.
    if (!keep_first || gamma() == 0) gamma() = bandwidth < kTiny ? 0 : 1 / bandwidth;
  }

  CAFFE_HOST_DEVICE T Kernel(int u, T distance) const {
    return Exp(-distance * gamma() * multiples()[u]);
  }

  // Of kDoubling kernels that double, each is the square of the one before. 0 takes any kernels.
  template <int kDoubling>
  CAFFE_HOST_DEVICE Mixture<T> Mix(T distance) const {
    Mixture<T> sum{0, 0};
    T kernel = 0;
    for (int u = 0; u < (kDoubling ? kDoubling : kernels); ++u) {
      kernel = kDoubling && u > 0 ? kernel * kernel : Kernel(u, distance);
      sum.value += betas()[u] * (kernel - 1);
      sum.slope -= betas()[u] * multiples()[u] * kernel;
    }
    sum.slope *= gamma();
    return sum;
  }

  CAFFE_HOST_DEVICE void EndBatch(int interval) const {
    if (++batches() < interval) return;
    SolveBetas();
    batches() = 0;
    for (int i = 0; i < kernels * (1 + kernels); ++i) discrepancies()[i] = 0;
  }

  // min b'(Q + 0.001 I)b with d'b = 1 and b >= 0 (Long et al., ICML 2015, section 3.2). Up to
  // scale, that is min b'(Q + 0.001 I)b / 2 - d'b with b >= 0, which coordinate descent solves.
  CAFFE_HOST_DEVICE void SolveBetas() const {
    constexpr int kMaxSweeps = 100000;
    const double ridge = 0.001 * batches();  // Q and d are sums over the batches.
    double beta[kMaxKernels] = {}, total = 0, change = 1;
    for (int sweep = 0; sweep < kMaxSweeps && change > 1e-13 * total; ++sweep) {
      total = change = 0;
      for (int u = 0; u < kernels; ++u) {
        const T* row = covariances() + u * kernels;
        double residual = discrepancies()[u] - ridge * beta[u];
        for (int v = 0; v < kernels; ++v) residual -= row[v] * beta[v];
        const double next = fmax(0., beta[u] + residual / (row[u] + ridge));
        change += fabs(next - beta[u]);
        total += beta[u] = next;
      }
    }
    for (int u = 0; total > 0 && u < kernels; ++u) betas()[u] = beta[u] / total;
  }

  T* values;
  int kernels;
};

}  // namespace caffe::mmd
