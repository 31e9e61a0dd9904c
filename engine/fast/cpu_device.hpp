// The Device (engine/base/device.hpp) that runs on all cores.
#pragma once

#include <numeric>

#include "caffe/util/math_functions.hpp"
#include "engine/base/gpu_recording.hpp"
#include "engine/fast/arrays.hpp"
#include "engine/fast/bfloat16.hpp"
#include "engine/fast/layout.hpp"
#include "engine/fast/onednn_convolution.hpp"
#include "engine/fast/sgd.hpp"
#include "engine/fast/winograd.hpp"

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

  static fast::Values Data(const Blob<float>* blob) { return fast::Data(blob); }
  static fast::Values Diff(const Blob<float>* blob) { return fast::Diff(blob); }

  template <typename F>
  static void Map(int count, F f) {
    ParallelMap(count, f);
  }

  template <typename F>
  static void Each(int count, int cost, F f) {
    ParallelFor(count, cost, f);
  }

  template <typename F>
  static void Rows(int count, int cost, F f) {
    Each(count, cost, f);
  }

  template <typename F>
  static void Grid(int rows, int columns, F f) {
    if (rows == 1) return ParallelMap(columns, [=](int64_t column) { f(0, column); });
    ParallelFor(rows, columns, [=](int row) {
#pragma GCC ivdep
      for (int column = 0; column < columns; ++column) f(row, column);
    });
  }

  template <typename T, typename F, typename Finish>
  static void Reduce(int rows, int columns, F f, Finish finish) {
    ParallelFor(rows, columns, [=](int row) {
      T sum = 0;
#pragma omp simd reduction(+ : sum)
      for (int column = 0; column < columns; ++column) sum += f(row, column);
      finish(row, sum);
    });
  }

  template <typename T, typename F>
  static void RowSums(int rows, int columns, T* out, F f) {
    Reduce<T>(rows, columns, f, [=](int row, T sum) { out[row] = sum; });
  }

  template <typename T, typename F>
  static void AddColumnSums(int rows, int columns, T* sums, F f) {
    fast::AddColumnSums(rows, columns, sums, f);
  }

  static void CopyRows(const float* in, int in_stride, int rows, int width, float* out,
                       int out_stride) {
    if (rows == 1) return fast::Copy(in, width, out);
    ParallelFor(rows, width, [=](int64_t row) {
      std::copy_n(in + row * in_stride, width, out + row * out_stride);
    });
  }

  static void Multiply(bool trans_b, int m, int n, int k, const float* a, const float* b,
                       float* c) {
    fast::bfloat16::Multiply(m, n, k, {a, k}, trans_b ? fast::Matrix{b, 1, k} : fast::Matrix{b, n},
                             c);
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
  static void Products(int outer, int inner, int m, int n, int k, Stack<const T> a,
                       Stack<const T> b, Stack<T> c) {
    if constexpr (std::is_same_v<T, float>) {
      ShareOut(outer * inner, int64_t(m) * n * k, [&](int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index) {
          const int64_t o = index / inner, i = index % inner;
          fast::Gemm(m, n, k, {&a.at(o, i, 0, 0), a.row, a.column},
                     {&b.at(o, i, 0, 0), b.row, b.column}, &c.at(o, i, 0, 0), c.row);
        }
      });
    } else {
      PlainProducts<Cpu>(outer, inner, m, n, k, a, b, c);
    }
  }

  template <typename T>
  static void Gram(int rows, int columns, const T* z, T* out) {
    if constexpr (std::is_same_v<T, float>) return fast::Gram(rows, columns, z, out);
    Gemm(false, true, rows, rows, columns, z, z, false, out);
  }

  // A histogram of the upper triangle finds the few values near the middle; only they are ranked.
  template <typename T, typename Finish>
  static void MedianPair(int rows, const T* matrix, const T* mean, Finish finish) {
    constexpr int kBins = 1024;
    const T scale = kBins / 2 / *mean;  // The median is at most twice the mean.
    if (!std::isfinite(scale) || !std::isfinite(*mean)) return finish(*mean);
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
    finish((ranked(low_rank) + ranked(high_rank)) / 2);
  }

  template <typename Work>
  static void Repeat(gpu::Recording*, const gpu::Recording::Key&, Work work) {
    work();
  }

  static constexpr auto AddProductToDiff = fast::AddProductToDiff;
  static constexpr auto CreateWinograd = fast::CreateWinograd;
  static constexpr auto CreateDirectConvolution = fast::CreateOneDnnConvolution;
};

}  // namespace caffe
