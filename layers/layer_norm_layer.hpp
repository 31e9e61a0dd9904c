// LayerNorm (Ba et al., 2016), over the last axis:
//
//   y = gain (x - mean) / sqrt(variance + eps) + bias
//
// Blobs: gain and bias, each as long as that axis. They start at 1 and 0.
#pragma once

#include "layers/device_layer.hpp"

namespace caffe {

template <typename Dtype>
class LayerNormLayer : public DeviceLayer<LayerNormLayer, Dtype>, public fast::FastLayer {
 public:
  using Blobs = const vector<Blob<Dtype>*>&;
  using DeviceLayer<LayerNormLayer, Dtype>::DeviceLayer;

  const char* type() const override { return "LayerNorm"; }
  int ExactNumBottomBlobs() const override { return 1; }
  int ExactNumTopBlobs() const override { return 1; }

  void LayerSetUp(Blobs bottom, Blobs top) override {
    REQUIRE(bottom[0] != top[0]) << "it cannot work in place.";
    this->EnsureBlobs({{bottom[0]->shape(-1)}, {bottom[0]->shape(-1)}}, 1);
  }

  void Reshape(Blobs bottom, Blobs top) override {
    REQUIRE(bottom[0]->shape(-1) == width())
        << "the rows are " << bottom[0]->shape(-1) << " wide, and the gain " << width() << ".";
    top[0]->ReshapeLike(*bottom[0]);
    for (Blob<Dtype>* each : {&means_, &scales_}) each->Reshape({bottom[0]->count() / width()});
  }

  template <typename Device>
  void ForwardOn(Blobs bottom, Blobs top) {
    const int n = width();
    const Dtype eps = this->layer_param_.layer_norm_param().eps();
    const Dtype *in = Device::data(bottom[0]), *gain = Device::data(this->blobs_[0].get()),
                *bias = Device::data(this->blobs_[1].get());
    Dtype *out = Output<Device>(top[0]), *means = Device::mutable_data(&means_),
          *scales = Device::mutable_data(&scales_);
    Device::Rows(means_.count(), 3 * n, [=] KERNEL(int64_t row) {
      const Dtype* x = in + row * n;
      Dtype* y = out + row * n;
      const Dtype mean = SumOf<Dtype>(n, [=](int c) { return x[c]; }) / n;
      const Dtype squares = SumOf<Dtype>(n, [=](int c) { return (x[c] - mean) * (x[c] - mean); });
      const Dtype scale = 1 / std::sqrt(squares / n + eps);
      ForEachOf(1, [=](int) { means[row] = mean, scales[row] = scale; });
      ForEachOf(n, [=](int c) { y[c] = (x[c] - mean) * scale * gain[c] + bias[c]; });
    });
  }

  // With z the normalised row and g = gain dy: dx = scale (g - mean(g) - z mean(g z)).
  template <typename Device>
  void BackwardOn(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
    const int n = width(), rows = means_.count();
    const Dtype *x = Device::data(bottom[0]), *dy = Device::diff(top[0]),
                *gain = Device::data(this->blobs_[0].get()), *means = Device::data(&means_),
                *scales = Device::data(&scales_);
    for (int blob = 0; blob < 2; ++blob) {
      if (!this->param_propagate_down(blob)) continue;
      Device::AddColumnSums(rows, n, Device::mutable_diff(this->blobs_[blob].get()),
                            [=] KERNEL(int64_t i, int64_t) {
                              return dy[i] * (blob ? 1 : (x[i] - means[i / n]) * scales[i / n]);
                            });
    }
    if (!propagate_down[0]) return;
    Dtype* dx = Device::mutable_diff(bottom[0]);
    Device::Rows(rows, 3 * n, [=] KERNEL(int64_t row) {
      const int64_t first = row * n;
      const Dtype mean = means[row], scale = scales[row];
      const auto z = [=](int c) { return (x[first + c] - mean) * scale; };
      const auto g = [=](int c) { return gain[c] * dy[first + c]; };
      const Dtype level = SumOf<Dtype>(n, g) / n;
      const Dtype slope = SumOf<Dtype>(n, [=](int c) { return g(c) * z(c); }) / n;
      ForEachOf(n, [=](int c) { dx[first + c] = scale * (g(c) - level - z(c) * slope); });
    });
  }

 private:
  int width() const { return this->blobs_[0]->count(); }

  Blob<Dtype> means_, scales_;
};

}  // namespace caffe
