// GELU (Hendrycks and Gimpel, 2016): y = x P(x), where P is the normal distribution function or,
// with `tanh`, its approximation (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2.
#pragma once

#include "layers/device_layer.hpp"

namespace caffe {
namespace gelu {

constexpr double kRootHalf = 0.7071067811865476, kDensity = 0.3989422804014327;
constexpr double kLinear = 4 * kDensity, kCubic = kLinear * 0.044715;

CAFFE_HOST_DEVICE inline double Normal(double x) { return erfc(-x * kRootHalf) / 2; }

// Abramowitz and Stegun's 7.1.26, which is as exact as a float and vectorises.
CAFFE_HOST_DEVICE inline float Normal(float x) {
  const float t = 1 / (1 + float(0.3275911 * kRootHalf) * fabsf(x));
  const float series =
      t * (0.254829592f +
           t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));
  const float tail = series / 2 * BoundedExp(-x * x / 2);
  return x < 0 ? tail : 1 - tail;
}

template <typename T>
CAFFE_HOST_DEVICE T Logistic(T x) {
  return 1 / (1 + BoundedExp(-x * (T(kLinear) + T(kCubic) * x * x)));
}

}  // namespace gelu

template <typename Dtype>
class GELULayer : public DeviceLayer<GELULayer, Dtype>, public fast::FastLayer {
 public:
  using Blobs = const vector<Blob<Dtype>*>&;
  using DeviceLayer<GELULayer, Dtype>::DeviceLayer;

  const char* type() const override { return "GELU"; }
  int ExactNumBottomBlobs() const override { return 1; }
  int ExactNumTopBlobs() const override { return 1; }
  void Reshape(Blobs bottom, Blobs top) override { top[0]->ReshapeLike(*bottom[0]); }

  template <typename Device>
  void ForwardOn(Blobs bottom, Blobs top) {
    const Dtype* x = Device::data(bottom[0]);
    Dtype* y = Output<Device>(top[0]);
    if (this->layer_param_.gelu_param().tanh()) {
      Device::Map(top[0]->count(), [=] KERNEL(int64_t i) { y[i] = x[i] * gelu::Logistic(x[i]); });
    } else {
      Device::Map(top[0]->count(), [=] KERNEL(int64_t i) { y[i] = x[i] * gelu::Normal(x[i]); });
    }
  }

  template <typename Device>
  void BackwardOn(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
    if (!propagate_down[0]) return;
    REQUIRE(top[0] != bottom[0]) << "A GELU in place has lost the input that its gradient needs.";
    const Dtype *in = Device::data(bottom[0]), *dy = Device::diff(top[0]);
    Dtype* dx = Device::mutable_diff(bottom[0]);
    if (this->layer_param_.gelu_param().tanh()) {
      Device::Map(top[0]->count(), [=] KERNEL(int64_t i) {
        const Dtype x = in[i], p = gelu::Logistic(x);
        const Dtype slope = Dtype(gelu::kLinear) + Dtype(3 * gelu::kCubic) * x * x;
        dx[i] = dy[i] * (p + x * p * (1 - p) * slope);
      });
    } else {
      Device::Map(top[0]->count(), [=] KERNEL(int64_t i) {
        const Dtype x = in[i];
        dx[i] = dy[i] * (gelu::Normal(x) + x * Dtype(gelu::kDensity) * BoundedExp(-x * x / 2));
      });
    }
  }
};

}  // namespace caffe
