// Most layers are written once, against a Device: `Cpu` (engine/fast/cpu_device.hpp) or `Gpu`
// (engine/gpu/gpu_device.cuh). The CPU tests therefore cover the arithmetic that the GPU runs.
//
// A Device has these static functions, none of which waits for the GPU:
//
//   data, mutable_data, diff, mutable_diff   a blob's values on the device, in Caffe's layout
//   Data, Diff                               the same in either layout (engine/fast/layout.hpp)
//   Each(count, cost, f)                     f(i), where an item touches about `cost` values
//   Rows(count, cost, f)                     the same, where f loops by ForEachOf, SumOf, LargestOf
//   Map(count, f)                            f(i), for independent values
//   Grid(rows, columns, f)                   f(row, column)
//   Reduce<T>(rows, columns, f, finish)      finish(row, the sum of f(row, column))
//   RowSums(rows, columns, out, f)           out[row] = that sum
//   AddColumnSums(rows, columns, sums, f)    sums[column] += the sum of f(index, column)
//   CopyRows(in, in_stride, rows, width, out, out_stride)
//   Gemm(trans_a, trans_b, m, n, k, a, b, add, c)   c = a b, plus c if `add`
//   Multiply(trans_b, m, n, k, a, b, c)      c = a b, in the solver's precision
//   Products(outer, inner, m, n, k, a, b, c)   c = a b for each matrix of three Stacks
//   Gram(rows, columns, z, out)              out = z z'
//   MedianPair(rows, matrix, mean, finish)   finish(the median off the diagonal), for a symmetric
//                                            matrix that is 0 on it, never negative, and has `mean`
//   Repeat(recording, key, work)             work(), or its replay (engine/base/gpu_recording.hpp)
#pragma once

#include <cstdint>

// KERNEL marks a lambda that a Device runs. It must stand in a public function, and not use `this`.
#ifdef __CUDACC__
#define CAFFE_HOST_DEVICE __host__ __device__
#define CAFFE_UNROLL _Pragma("unroll")
#define KERNEL __device__
#else
#define CAFFE_HOST_DEVICE
#define CAFFE_UNROLL _Pragma("GCC unroll 8")
#define KERNEL
#endif

namespace caffe {

#ifdef CPU_ONLY
inline constexpr bool kHasCuda = false;
#else
inline constexpr bool kHasCuda = true;
#endif

// Outer x inner matrices, by the strides of those four axes. A row's or a column's stride is 1.
template <typename T>
struct Stack {
  T* data;
  int64_t outer, inner, row, column;

  Stack transposed() const { return {data, outer, inner, column, row}; }
  CAFFE_HOST_DEVICE T& at(int64_t o, int64_t i, int64_t r, int64_t c) const {
    return data[o * outer + i * inner + r * row + c * column];
  }
};

// Device::Products by plain loops.
template <typename Device, typename T>
void PlainProducts(int outer, int inner, int m, int n, int k, Stack<const T> a, Stack<const T> b,
                   Stack<T> c) {
  Device::Grid(outer * inner * m, n, [=] KERNEL(int index, int column) {
    const int o = index / m / inner, i = index / m % inner, row = index % m;
    T sum = 0;
    for (int j = 0; j < k; ++j) sum += a.at(o, i, row, j) * b.at(o, i, j, column);
    c.at(o, i, row, column) = sum;
  });
}

}  // namespace caffe
