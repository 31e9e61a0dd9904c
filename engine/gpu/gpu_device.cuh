// The Device (engine/base/device.hpp) that runs on CUDA.
#pragma once

#include "caffe/util/math_functions.hpp"
#include "engine/base/gpu_recording.hpp"
#include "engine/fast/gpu_sgd.hpp"
#include "engine/gpu/convolution.hpp"
#include "engine/gpu/gemm.hpp"
#include "engine/gpu/launch.cuh"
#include "engine/gpu/median.cuh"

namespace caffe {

struct Gpu {
  static constexpr bool kIsHost = false;

  template <typename T>
  static const T* data(const Blob<T>* blob) {
    return blob->gpu_data();
  }
  template <typename T>
  static T* mutable_data(Blob<T>* blob) {
    return blob->mutable_gpu_data();
  }
  template <typename T>
  static const T* diff(const Blob<T>* blob) {
    return blob->gpu_diff();
  }
  template <typename T>
  static T* mutable_diff(Blob<T>* blob) {
    return blob->mutable_gpu_diff();
  }
  static fast::Values Data(const Blob<float>* blob) { return {*blob, blob->data().get(), true}; }
  static fast::Values Diff(const Blob<float>* blob) { return {*blob, blob->diff().get(), true}; }

  template <typename F>
  static void Map(int count, F f) {
    gpu::Each(count, f);
  }

  // Costly items are few, so small blocks spread them over more processors.
  template <typename F>
  static void Each(int count, int cost, F f) {
    gpu::Each(count, f, cost > 16 ? 32 : gpu::kThreads);
  }

  template <typename F>
  static void Rows(int count, int, F f) {
    gpu::Launch(gpu::Blocks(count, gpu::kThreads / 32), gpu::kThreads, gpu::WarpBody<F>{count, f});
  }

  template <typename F>
  static void Grid(int rows, int columns, F f) {
    gpu::Each(rows * columns, gpu::GridItem<F>{unsigned(columns), f});
  }

  template <typename T, typename F, typename Finish>
  static void Reduce(int rows, int columns, F f, Finish finish) {
    gpu::Launch(rows, gpu::kThreads, gpu::ReduceBody<T, F, Finish>{columns, f, finish});
  }

  template <typename T, typename F>
  static void RowSums(int rows, int columns, T* out, F f) {
    Reduce<T>(rows, columns, f, gpu::Store<T>{out});
  }

  template <typename F>
  static void AddColumnSums(int rows, int columns, float* sums, F f) {
    gpu::AddColumnSums(rows, columns, sums, f);
  }

  template <typename F>
  static void AddColumnSums(int rows, int columns, double* sums, F f) {
    gpu::Each(columns, gpu::ColumnSum<F>{rows, columns, sums, f});
  }

  static void CopyRows(const float* in, int in_stride, int rows, int width, float* out,
                       int out_stride) {
    if (rows == 1 && width > 1 << 20) return caffe_gpu_memcpy(width * sizeof(float), in, out);
    Grid(rows, width,
         [=] KERNEL(int row, int c) { out[row * out_stride + c] = in[row * in_stride + c]; });
  }

  static void Multiply(bool trans_b, int m, int n, int k, const float* a, const float* b,
                       float* c) {
    gpu::Gemm(false, trans_b, m, n, k, a, b, false, c, gpu::MayRound());
  }

  template <typename T>
  static void Gemm(bool trans_a, bool trans_b, int m, int n, int k, const T* a, const T* b,
                   bool add, T* c) {
    if constexpr (std::is_same_v<T, float>)
      return gpu::Gemm(trans_a, trans_b, m, n, k, a, b, add, c);
    caffe_gpu_gemm<T>(trans_a ? CblasTrans : CblasNoTrans, trans_b ? CblasTrans : CblasNoTrans, m,
                      n, k, 1, a, b, add, c);
  }

  template <typename T>
  static void Products(int outer, int inner, int m, int n, int k, Stack<const T> a,
                       Stack<const T> b, Stack<T> c) {
    if constexpr (std::is_same_v<T, float>) {
      gpu::Products(outer, inner, m, n, k, a, b, c);
    } else {
      PlainProducts<Gpu>(outer, inner, m, n, k, a, b, c);
    }
  }

  template <typename T>
  static void Gram(int rows, int columns, const T* z, T* out) {
    if constexpr (std::is_same_v<T, float>) return gpu::Gram(rows, columns, z, out);
    Gemm(false, true, rows, rows, columns, z, z, false, out);
  }

  template <typename T, typename Finish>
  static void MedianPair(int rows, const T* matrix, const T*, Finish finish) {
    gpu::median::OfPairs(rows, matrix, finish);
  }

  template <typename Work>
  static void Repeat(gpu::Recording* recording, const gpu::Recording::Key& key, Work work) {
    recording->Run(key, work);
  }

  static constexpr auto AddProductToDiff = gpu::AddProductToDiff;
  static constexpr auto CreateWinograd = gpu::CreateWinograd;
  static constexpr auto CreateDirectConvolution = gpu::CreateCudnnConvolution;
};

}  // namespace caffe
