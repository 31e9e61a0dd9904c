// The adaptation layers on the CPU, and their registration.
#include <numeric>

#include "engine/core/parallel_for.hpp"
#include "engine/fast/gemm.hpp"
#include "layers/all_layers.hpp"

namespace caffe {

struct Cpu {
  static constexpr bool kIsHost = true;

  template <typename T>
  static const T* data(const Blob<T>* blob) {
    return blob->cpu_data();
  }
  template <typename T>
  static T* mutable_data(Blob<T>* blob) {
    return blob->mutable_cpu_data();
  }
  template <typename T>
  static const T* diff(const Blob<T>* blob) {
    return blob->cpu_diff();
  }
  template <typename T>
  static T* mutable_diff(Blob<T>* blob) {
    return blob->mutable_cpu_diff();
  }

  template <typename F>
  static void Each(int count, int cost, F f) {
    ParallelFor(count, cost, f);
  }

  template <typename F>
  static void Grid(int rows, int columns, F f) {
    ParallelFor(rows, columns, [=](int row) {
#pragma GCC ivdep
      for (int column = 0; column < columns; ++column) f(row, column);
    });
  }

  template <typename T, typename F>
  static void RowSums(int rows, int columns, T* out, F f) {
    ParallelFor(rows, columns, [=](int row) {
      T sum = 0;
#pragma omp simd reduction(+ : sum)
      for (int column = 0; column < columns; ++column) sum += f(row, column);
      out[row] = sum;
    });
  }

  template <typename T>
  static void Gemm(bool trans_a, bool trans_b, int m, int n, int k, const T* a, const T* b,
                   bool add, T* c) {
    if constexpr (std::is_same_v<T, float>) {
      fast::Gemm(m, n, k, trans_a ? fast::Matrix{a, 1, m} : fast::Matrix{a, k},
                 trans_b ? fast::Matrix{b, 1, k} : fast::Matrix{b, n}, c, n, add);
    } else {
      caffe_cpu_gemm<T>(trans_a ? CblasTrans : CblasNoTrans, trans_b ? CblasTrans : CblasNoTrans, m,
                        n, k, 1, a, b, add, c);
    }
  }

  template <typename T>
  static void Gram(int rows, int columns, const T* z, T* out) {
    if constexpr (std::is_same_v<T, float>) return fast::Gram(rows, columns, z, out);
    Gemm(false, true, rows, rows, columns, z, z, false, out);
  }

  // A histogram of the upper triangle finds the few values near the middle; only they are ranked.
  template <typename T>
  static void MedianPair(int rows, const T* matrix, const T* mean, Blob<T>*, T* out) {
    *out = *mean;
    constexpr int kBins = 1024;
    const T scale = kBins / 2 / *mean;  // The median is at most twice the mean.
    if (!std::isfinite(scale) || !std::isfinite(*mean)) return;
    const auto bin = [=](T value) { return int(std::min<T>(value * scale, kBins)); };
    const auto for_each_pair = [=](auto visit) {
      Vectorised(0, rows, [=](int64_t, int64_t) {
        vector<int> bins(rows);
        for (int i = 0; i < rows; ++i) {
          const T* row = matrix + int64_t(i) * rows;
          for (int j = i + 1; j < rows; ++j) bins[j] = bin(row[j]);
          for (int j = i + 1; j < rows; ++j) visit(bins[j], row[j]);
        }
      });
    };
    vector<int> before(kBins + 2);  // values in earlier bins
    for_each_pair([counts = before.data() + 1](int bin, T) { ++counts[bin]; });
    std::partial_sum(before.begin(), before.end(), before.begin());
    const int low_rank = (before.back() - 1) / 2, high_rank = before.back() / 2;
    const auto bin_of = [&](int rank) -> int {
      return std::upper_bound(before.begin(), before.end(), rank) - before.begin() - 1;
    };
    const int first = bin_of(low_rank);
    const unsigned span = bin_of(high_rank) - first;
    vector<T> middle;
    for_each_pair([=, &middle](int bin, T value) {
      if (unsigned(bin - first) <= span) middle.push_back(value);
    });
    const auto ranked = [&](int rank) {
      std::nth_element(middle.begin(), middle.begin() + (rank - before[first]), middle.end());
      return middle[rank - before[first]];
    };
    *out = (ranked(low_rank) + ranked(high_rank)) / 2;
  }
};

template <template <typename> class Self, typename Dtype>
void DeviceLayer<Self, Dtype>::Forward_cpu(Blobs bottom, Blobs top) {
  static_cast<Self<Dtype>*>(this)->template ForwardOn<Cpu>(bottom, top);
}

template <template <typename> class Self, typename Dtype>
void DeviceLayer<Self, Dtype>::Backward_cpu(Blobs top, const vector<bool>& propagate_down,
                                            Blobs bottom) {
  static_cast<Self<Dtype>*>(this)->template BackwardOn<Cpu>(top, propagate_down, bottom);
}

FOR_EACH_ADAPTATION_LAYER(REGISTER_LAYER_CLASS);

}  // namespace caffe
