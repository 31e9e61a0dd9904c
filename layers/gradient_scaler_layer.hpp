// GradientScaler: gradient reversal on a schedule (Ganin and Lempitsky, ICML 2015).
//
// The top is the bottom. The backward pass multiplies by -(2h / (1 + exp(-alpha p)) - h +
// lower_bound), with h = upper_bound - lower_bound and p = min(1, iteration / max_iter); and by 0
// until threshold_iter forward passes have run.
#pragma once

#include "engine/base/run.hpp"
#include "layers/device_layer.hpp"

namespace caffe {

template <typename Dtype>
class GradientScalerLayer : public DeviceLayer<GradientScalerLayer, Dtype> {
 public:
  using Blobs = const vector<Blob<Dtype>*>&;
  using DeviceLayer<GradientScalerLayer, Dtype>::DeviceLayer;

  const char* type() const override { return "GradientScaler"; }
  int ExactNumBottomBlobs() const override { return 1; }
  int ExactNumTopBlobs() const override { return 1; }

  void LayerSetUp(Blobs, Blobs) override {
    REQUIRE(options().max_iter() > 0)
        << "max_iter is " << options().max_iter() << "; it must be positive.";
  }
  void Reshape(Blobs bottom, Blobs top) override { top[0]->ReshapeLike(*bottom[0]); }

  template <typename Device>
  void ForwardOn(Blobs bottom, Blobs top) {
    clock_.Tick();
    Scale<Device>(Device::data(bottom[0]), top[0]->count(), 1, Device::mutable_data(top[0]));
  }

  template <typename Device>
  void BackwardOn(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
    if (!propagate_down[0]) return;
    const GradientScalerParameter& param = options();
    const double low = param.lower_bound(), high = param.upper_bound();
    const double size =
        low + (high - low) * Ramp(clock_.iteration(), param.max_iter(), param.alpha());
    const Dtype factor = clock_.passes() < param.threshold_iter() ? 0 : -size;
    Scale<Device>(Device::diff(top[0]), top[0]->count(), factor, Device::mutable_diff(bottom[0]));
  }

  template <typename Device>
  static void Scale(const Dtype* in, int count, Dtype factor, Dtype* out) {
    Device::Grid(1, count, [=] KERNEL(int, int i) { out[i] = factor * in[i]; });
  }

 private:
  const GradientScalerParameter& options() const {
    return this->layer_param_.gradient_scaler_param();
  }

  Clock clock_;
};

}  // namespace caffe
