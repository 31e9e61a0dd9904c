// Each adaptation layer is written once, against a Device: cpu.cpp compiles it for the CPU, and
// gpu.cu for CUDA. The CPU tests therefore cover the arithmetic that the GPU runs.
//
// A Device has these static functions, none of which waits for the GPU:
//
//   data, mutable_data, diff, mutable_diff   a blob's values on the device
//   Each(count, cost, f)                     f(i), where an item touches about `cost` values
//   Grid(rows, columns, f)                   f(row, column)
//   RowSums(rows, columns, out, f)           out[row] = the sum of f(row, column)
//   Gemm(trans_a, trans_b, m, n, k, a, b, add, c)   c = a b, plus c if `add`
//   Gram(rows, columns, z, out)              out = z z'
//   MedianPair(rows, matrix, mean, scratch, out)    the median off the diagonal of a symmetric
//   matrix
//                                            that is 0 on it and never negative; `mean` is their
//                                            mean
#pragma once

#include "caffe/layer.hpp"
#include "engine/core/random.hpp"
#include "engine/core/vector_math.hpp"

// Marks a lambda that a Device runs.
#ifdef __CUDACC__
#define KERNEL __device__
#else
#define KERNEL
#endif

namespace caffe {

// `Self` supplies the public templates ForwardOn<Device> and BackwardOn<Device>.
template <template <typename> class Self, typename Dtype>
class DeviceLayer : public Layer<Dtype> {
 public:
  using Blobs = const vector<Blob<Dtype>*>&;
  using Layer<Dtype>::Layer;

 protected:
  void Forward_cpu(Blobs bottom, Blobs top) override;
  void Backward_cpu(Blobs top, const vector<bool>& propagate_down, Blobs bottom) override;
#ifndef CPU_ONLY
  void Forward_gpu(Blobs bottom, Blobs top) override;
  void Backward_gpu(Blobs top, const vector<bool>& propagate_down, Blobs bottom) override;
#endif

  // As in Caffe's loss layers, each top counts once unless the prototxt says otherwise.
  void WeighTopsByDefault(Blobs top) {
    if (this->layer_param_.loss_weight_size()) return;
    for (size_t i = 0; i < top.size(); ++i) this->layer_param_.add_loss_weight(1);
  }
};

CAFFE_HOST_DEVICE inline float Exp(float x) { return expf(x); }
CAFFE_HOST_DEVICE inline double Exp(double x) { return exp(x); }

// 2 / (1 + exp(-steepness p)) - 1 with p = min(1, iteration / length): from 0 to nearly 1.
inline double Ramp(int iteration, double length, double steepness) {
  return 2 / (1 + std::exp(-steepness * std::min(1., std::max(iteration, 0) / length))) - 1;
}

}  // namespace caffe
