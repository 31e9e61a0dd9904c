// SoftLabelLoss: cross-entropy against probabilities, the mean over samples of -sum_c q_c log p_c,
// where p is the softmax of the logits.
//
// Bottoms: the logits and q, each N x classes. q gets no gradient. Top: a scalar.
//
//   d/dlogit_c = p_c sum(q) - q_c
#pragma once

#include "layers/device_layer.hpp"

namespace caffe {

template <typename Dtype>
class SoftLabelLossLayer : public DeviceLayer<SoftLabelLossLayer, Dtype> {
 public:
  using Blobs = const vector<Blob<Dtype>*>&;
  using DeviceLayer<SoftLabelLossLayer, Dtype>::DeviceLayer;

  const char* type() const override { return "SoftLabelLoss"; }
  int ExactNumBottomBlobs() const override { return 2; }
  int ExactNumTopBlobs() const override { return 1; }
  bool AutoTopBlobs() const override { return true; }
  bool AllowForceBackward(int bottom) const override { return bottom == 0; }

  void LayerSetUp(Blobs, Blobs top) override { this->WeighTopsByDefault(top); }

  void Reshape(Blobs bottom, Blobs top) override {
    const Blob<Dtype>&logits = *bottom[0], &labels = *bottom[1];
    REQUIRE(logits.num_axes() >= 2 && logits.count() > 0 && logits.count(2) == 1 &&
            labels.count() == logits.count() && labels.shape(0) == logits.shape(0))
        << "both bottoms must be samples x classes, not " << logits.shape_string() << " and "
        << labels.shape_string() << ".";
    slopes_.ReshapeLike(logits);
    losses_.Reshape({logits.shape(0)});
    top[0]->Reshape(vector<int>());
  }

  template <typename Device>
  void ForwardOn(Blobs bottom, Blobs top) {
    const int samples = losses_.count(), n = bottom[0]->shape(1);
    const Dtype *logits = Device::data(bottom[0]), *labels = Device::data(bottom[1]);
    Dtype *slopes = Device::mutable_data(&slopes_), *losses = Device::mutable_data(&losses_);
    Device::Rows(samples, 4 * n, [=] KERNEL(int64_t row) {
      const Dtype *x = logits + row * n, *q = labels + row * n, largest = LargestOf(n, x);
      Dtype* slope = slopes + row * n;
      ForEachOf(n, [=](int c) { slope[c] = BoundedExp(x[c] - largest); });
      const Dtype total = SumOf<Dtype>(n, [=](int c) { return slope[c]; });
      const Dtype mass = SumOf<Dtype>(n, [=](int c) { return q[c]; });
      const Dtype gap = SumOf<Dtype>(n, [=](int c) { return q[c] * (largest - x[c]); });
      ForEachOf(n, [=](int c) { slope[c] = (slope[c] * mass / total - q[c]) / samples; });
      ForEachOf(1, [=](int) { losses[row] = (gap + mass * std::log(total)) / samples; });
    });
    Device::RowSums(1, samples, Device::mutable_data(top[0]),
                    [=] KERNEL(int, int i) { return losses[i]; });
  }

  template <typename Device>
  void BackwardOn(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
    REQUIRE(!propagate_down[1])
        << "its labels get no gradient. Set propagate_down for each bottom.";
    if (!propagate_down[0]) return;
    const Dtype *loss_weight = Device::diff(top[0]), *slopes = Device::data(&slopes_);
    Dtype* out = Device::mutable_diff(bottom[0]);
    Device::Map(slopes_.count(), [=] KERNEL(int64_t i) { out[i] = *loss_weight * slopes[i]; });
  }

 private:
  Blob<Dtype> slopes_, losses_;
};

}  // namespace caffe
