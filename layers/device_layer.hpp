// Each adaptation layer is written once, against a Device (engine/base/device.hpp): cpu.cpp
// compiles it for the CPU, and gpu.cu for CUDA.
#pragma once

#include "caffe/layer.hpp"
#include "engine/base/device.hpp"
#include "engine/base/random.hpp"
#include "engine/base/vector_math.hpp"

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
