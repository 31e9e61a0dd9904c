// The adaptation layers on CUDA. Everything is queued on the default stream, as in Caffe.
#include <cub/block/block_reduce.cuh>
#include <cub/device/device_radix_sort.cuh>

#include "layers/all_layers.hpp"

namespace caffe {

constexpr int kThreads = 256;

template <typename F>
__global__ void EachKernel(int count, F f) {
  const int64_t i = int64_t(blockIdx.x) * kThreads + threadIdx.x;
  if (i < count) f(int(i));
}

template <typename F>
__global__ void GridKernel(int rows, int columns, F f) {
  const int64_t i = int64_t(blockIdx.x) * kThreads + threadIdx.x;
  if (i < int64_t(rows) * columns) f(int(i) / columns, int(i) % columns);
}

// A block per row.
template <typename T, typename F>
__global__ void RowSumsKernel(int columns, T* out, F f) {
  using Reduce = cub::BlockReduce<T, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  T sum = 0;
  for (int column = threadIdx.x; column < columns; column += kThreads)
    sum += f(int(blockIdx.x), column);
  sum = Reduce(storage).Sum(sum);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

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

  static int Blocks(int64_t count) {
    return std::max<int64_t>(1, (count + kThreads - 1) / kThreads);
  }

  template <typename F>
  static void Each(int count, int, F f) {
    EachKernel<<<Blocks(count), kThreads>>>(count, f);
    CUDA_POST_KERNEL_CHECK;
  }

  template <typename F>
  static void Grid(int rows, int columns, F f) {
    GridKernel<<<Blocks(int64_t(rows) * columns), kThreads>>>(rows, columns, f);
    CUDA_POST_KERNEL_CHECK;
  }

  template <typename T, typename F>
  static void RowSums(int rows, int columns, T* out, F f) {
    if (rows > 0) RowSumsKernel<<<rows, kThreads>>>(columns, out, f);
    CUDA_POST_KERNEL_CHECK;
  }

  template <typename T>
  static void Gemm(bool trans_a, bool trans_b, int m, int n, int k, const T* a, const T* b,
                   bool add, T* c) {
    caffe_gpu_gemm<T>(trans_a ? CblasTrans : CblasNoTrans, trans_b ? CblasTrans : CblasNoTrans, m,
                      n, k, 1, a, b, add, c);
  }

  template <typename T>
  static void Gram(int rows, int columns, const T* z, T* out) {
    Gemm(false, true, rows, rows, columns, z, z, false, out);
  }

  // Sorted, the matrix is the diagonal's zeros and then every pair twice.
  template <typename T>
  static void MedianPair(int rows, const T* matrix, const T*, Blob<T>* scratch, T* out) {
    const int count = rows * rows;
    size_t bytes = 0;
    CUDA_CHECK(cub::DeviceRadixSort::SortKeys(nullptr, bytes, matrix, out, count));
    scratch->Reshape({int(count + bytes / sizeof(T) + 1)});
    T* sorted = scratch->mutable_gpu_data();
    CUDA_CHECK(cub::DeviceRadixSort::SortKeys(sorted + count, bytes, matrix, sorted, count));
    const int middle = rows + (count - rows) / 2;
    Each(1, 1, [=] KERNEL(int) { *out = (sorted[middle - 1] + sorted[middle]) / 2; });
  }
};

template <template <typename> class Self, typename Dtype>
void DeviceLayer<Self, Dtype>::Forward_gpu(Blobs bottom, Blobs top) {
  static_cast<Self<Dtype>*>(this)->template ForwardOn<Gpu>(bottom, top);
}

template <template <typename> class Self, typename Dtype>
void DeviceLayer<Self, Dtype>::Backward_gpu(Blobs top, const vector<bool>& propagate_down,
                                            Blobs bottom) {
  static_cast<Self<Dtype>*>(this)->template BackwardOn<Gpu>(top, propagate_down, bottom);
}

#define INSTANTIATE_GPU_PASSES(Self, T)                          \
  template void DeviceLayer<Self, T>::Forward_gpu(Blobs, Blobs); \
  template void DeviceLayer<Self, T>::Backward_gpu(Blobs, const vector<bool>&, Blobs)
#define INSTANTIATE_FOR_GPU(type)             \
  INSTANTIATE_GPU_PASSES(type##Layer, float); \
  INSTANTIATE_GPU_PASSES(type##Layer, double)

FOR_EACH_ADAPTATION_LAYER(INSTANTIATE_FOR_GPU);

}  // namespace caffe
