// Each layer is written once, against a Device (engine/base/device.hpp): cpu.cpp
// compiles it for the CPU, and gpu.cu for CUDA.
#pragma once

#include <cstring>

#include "caffe/layer.hpp"
#include "engine/base/device.hpp"
#include "engine/base/random.hpp"
#include "engine/base/vector_math.hpp"
#include "engine/fast/fast_layer.hpp"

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

  // Unless they came with the layer. All are 0 but the first, which is `first`.
  void EnsureBlobs(const vector<vector<int>>& shapes, Dtype first = 0) {
    auto& blobs = this->blobs_;
    this->param_propagate_down_.resize(shapes.size(), true);
    if (blobs.empty()) {
      for (const vector<int>& shape : shapes) blobs.emplace_back(new Blob<Dtype>(shape));
      std::fill_n(blobs[0]->mutable_cpu_data(), blobs[0]->count(), first);
    }
    REQUIRE(blobs.size() == shapes.size()) << "it takes " << shapes.size() << " blobs.";
    for (size_t i = 0; i < shapes.size(); ++i) {
      REQUIRE(blobs[i]->shape() == shapes[i]) << "blob " << i << " does not fit its bottom.";
    }
  }
};

// A top's values, for a layer that writes all of them.
template <typename Device, typename Dtype>
Dtype* Output(Blob<Dtype>* top) {
  if constexpr (std::is_same_v<Dtype, float>) {
    return Device::Data(top).Overwrite(fast::Layout::kPlain);
  } else {
    return Device::mutable_data(top);
  }
}

// These three are for a kernel of Device::Rows. On a GPU, a warp's threads share the row.
#ifdef __CUDA_ARCH__
template <typename F>
__device__ void ForEachOf(int count, F f) {
  for (int i = threadIdx.x % warpSize; i < count; i += warpSize) f(i);
}

template <typename T, typename F>
__device__ T SumOf(int count, F f) {
  T sum = 0;
  ForEachOf(count, [&](int i) { sum += f(i); });
  for (int apart = 16; apart; apart /= 2) sum += __shfl_xor_sync(~0u, sum, apart);
  return sum;
}

template <typename T>
__device__ T LargestOf(int count, const T* values) {
  T largest = -INFINITY;
  ForEachOf(count, [&](int i) { largest = max(largest, values[i]); });
  for (int apart = 16; apart; apart /= 2)
    largest = max(largest, __shfl_xor_sync(~0u, largest, apart));
  return largest;
}
#else
template <typename F>
CAFFE_HOST_DEVICE void ForEachOf(int count, F f) {
  for (int i = 0; i < count; ++i) f(i);
}

template <typename T, typename F>
CAFFE_HOST_DEVICE T SumOf(int count, F f) {
  T sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int i = 0; i < count; ++i) sum += f(i);
  return sum;
}

template <typename T>
CAFFE_HOST_DEVICE T LargestOf(int count, const T* values) {
  T largest = values[0];
#pragma omp simd reduction(max : largest)
  for (int i = 0; i < count; ++i) largest = values[i] > largest ? values[i] : largest;
  return largest;
}
#endif

CAFFE_HOST_DEVICE inline float Exp(float x) { return expf(x); }
CAFFE_HOST_DEVICE inline double Exp(double x) { return exp(x); }

// exp(x), with x held within 60 of 0, so that neither it nor its products are denormal or infinite.
// The float form needs no call: 2^n by its exponent bits, times Taylor's series for the rest.
CAFFE_HOST_DEVICE inline double BoundedExp(double x) {
  return exp(x < -60 ? -60 : x > 60 ? 60 : x);
}
CAFFE_HOST_DEVICE inline float BoundedExp(float x) {
  x = x < -60 ? -60 : x;
  x = x > 60 ? 60 : x;
  constexpr float kRounder = 12582912 + 127;  // A sum with it has n + 127 in its lowest bits.
  const float shifted = x * 1.44269504f + kRounder, n = shifted - kRounder;
  const float r = x - n * 0.693359375f + n * 2.12194440e-4f;
  uint32_t bits;
  float power;
  memcpy(&bits, &shifted, sizeof(bits));
  bits <<= 23;
  memcpy(&power, &bits, sizeof(power));
  const float rest = 1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720)));
  return power * (1 + r * (1 + r * (0.5f + r * rest)));
}

// 2 / (1 + exp(-steepness p)) - 1 with p = min(1, iteration / length): from 0 to nearly 1.
inline double Ramp(int iteration, double length, double steepness) {
  return 2 / (1 + std::exp(-steepness * std::min(1., std::max(iteration, 0) / length))) - 1;
}

}  // namespace caffe
