// Loops as kernels.
#pragma once

#include <cub/block/block_reduce.cuh>

#include "engine/base/device.hpp"
#include "engine/base/gpu_memory.hpp"
#include "engine/gpu/runtime.hpp"

namespace caffe::gpu {

constexpr int kThreads = 256;

inline unsigned Blocks(int64_t count, int threads = kThreads) {
  return (count + threads - 1) / threads;
}

__device__ inline unsigned ThreadIndex() { return blockIdx.x * blockDim.x + threadIdx.x; }

// From Hopper on, a kernel is set up while the one before it still runs, which hides most of the
// gap between small kernels. Its body starts once that one has finished. A body must not use __ldg,
// whose loads may be moved ahead of that.
template <typename Body, int kMostThreads>
__global__ void __launch_bounds__(kMostThreads, kMostThreads > kThreads)
    Kernel(const __grid_constant__ Body body) {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
  body();
}

template <typename Body, int kSharedBytes, int kMostThreads>
struct Compiled {
  Compiled() {
    const auto kernel = Kernel<Body, kMostThreads>;
    CUDA_CHECK(cudaFuncGetAttributes(&attributes, kernel));
    if (kSharedBytes)
      CUDA_CHECK(
          cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes));
  }
  cudaFuncAttributes attributes;
};

// body() in each thread of the grid. A block larger than usual may use all of a processor's
// registers.
template <int kSharedBytes = 0, int kMostThreads = kThreads, typename Body>
void Launch(dim3 grid, dim3 block, const Body& body) {
  if (!grid.x || !grid.y || !grid.z) return;
  const bool waits =
      PerDevice<Compiled<Body, kSharedBytes, kMostThreads>>().attributes.ptxVersion >= 90;
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{grid, block, kSharedBytes, current_stream, &early, waits};
  CUDA_CHECK(cudaLaunchKernelEx(&config, Kernel<Body, kMostThreads>, body));
}

template <typename F>
struct EachBody {
  __device__ void operator()() const {
    if (ThreadIndex() < count) f(int(ThreadIndex()));
  }
  unsigned count;
  F f;
};

// f(i), in a thread each.
template <typename F>
void Each(int count, F f, int threads = kThreads) {
  Launch(Blocks(count, threads), threads, EachBody<F>{unsigned(count), f});
}

template <typename F>
struct WarpBody {  // f(i), in all the threads of a warp each
  __device__ void operator()() const {
    const int i = blockIdx.x * (kThreads / 32) + threadIdx.x / 32;
    if (i < count) f(i);
  }
  int count;
  F f;
};

template <typename F>
struct ColumnSum {
  __device__ void operator()(int column) const {
    for (int64_t row = 0; row < rows; ++row) sums[column] += f(row * columns + column, column);
  }
  int rows, columns;
  double* sums;
  F f;
};

template <typename F>
struct GridItem {
  __device__ void operator()(unsigned i) const { f(int(i / columns), int(i % columns)); }
  unsigned columns;
  F f;
};

template <typename T, typename F, typename Finish>
struct ReduceBody {  // a block per row
  __device__ void operator()() const {
    using Reduce = cub::BlockReduce<T, kThreads>;
    __shared__ typename Reduce::TempStorage storage;
    T sum = 0;
    for (int column = threadIdx.x; column < columns; column += kThreads)
      sum += f(int(blockIdx.x), column);
    sum = Reduce(storage).Sum(sum);
    if (threadIdx.x == 0) finish(int(blockIdx.x), sum);
  }
  int columns;
  F f;
  Finish finish;
};

template <typename T>
struct Store {
  __device__ void operator()(int i, T value) const { out[i] = value; }
  T* out;
};

struct Load {
  __device__ float operator()(int64_t i, int) const { return in[i]; }
  const float* in;
};

// Each block of 32 x 8 threads sums 32 columns over its share of the rows.
template <typename F>
struct ColumnSumsBody {
  __device__ void operator()() const {
    __shared__ float partial[8][32];
    const int column = blockIdx.x * 32 + threadIdx.x;
    float sum = 0;
#pragma unroll 8
    for (int row = blockIdx.y * 8 + threadIdx.y; row < rows; row += gridDim.y * 8)
      sum += column < columns ? f(int64_t(row) * columns + column, column) : 0;
    partial[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y || column >= columns) return;
    for (int i = 1; i < 8; ++i) sum += partial[i][threadIdx.x];
    float& total = out[blockIdx.y * columns + column];
    total = gridDim.y == 1 ? total + sum : sum;
  }
  int rows, columns;
  float* out;
  F f;
};

struct PartialSums : Buffer {};

// sums[column] += the sum over rows of f(index, column), in a fixed order.
template <typename F>
void AddColumnSums(int rows, int columns, float* sums, F f) {
  const unsigned across = Blocks(columns, 32), parts = std::min(rows / 256, 128);
  if (parts < 2) return Launch(across, {32, 8}, ColumnSumsBody<F>{rows, columns, sums, f});
  float* partial = PerDevice<PartialSums>().Hold<float>(size_t(parts) * columns);
  Launch({across, parts}, {32, 8}, ColumnSumsBody<F>{rows, columns, partial, f});
  Launch(across, {32, 8}, ColumnSumsBody<Load>{int(parts), columns, sums, {partial}});
}

// N neighbouring floats, loaded and stored at once. Blobs are aligned for any N.
template <int N>
struct alignas(4 * N) Floats {
  __device__ static Floats Load(const float* from) {
    return *reinterpret_cast<const Floats*>(from);
  }
  __device__ void Store(float* to) const { *reinterpret_cast<Floats*>(to) = *this; }
  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }
  float values[N];
};

}  // namespace caffe::gpu
