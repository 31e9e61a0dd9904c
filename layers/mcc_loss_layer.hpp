// MCCLoss: minimum class confusion (Jin et al., ECCV 2020).
//
// Bottom: logits, N x classes. Top: a scalar. With p = softmax(logits / temperature), and a weight
// w = 1 + exp(-entropy) for each row, the confusion is p' diag(w) p with its rows scaled to sum to
// 1. The loss is the mean over classes of what lies off the diagonal:
//
//   loss = mean_c (1 - q_c / r_c),   q_c = sum_i w_i p_ic^2,   r_c = sum_i w_i p_ic
//
// w is a constant in the backward pass.
#pragma once

#include "layers/device_layer.hpp"

namespace caffe {

template <typename Dtype>
class MCCLossLayer : public DeviceLayer<MCCLossLayer, Dtype> {
 public:
  using Blobs = const vector<Blob<Dtype>*>&;
  using DeviceLayer<MCCLossLayer, Dtype>::DeviceLayer;

  const char* type() const override { return "MCCLoss"; }
  int ExactNumBottomBlobs() const override { return 1; }
  int ExactNumTopBlobs() const override { return 1; }
  bool AutoTopBlobs() const override { return true; }

  void LayerSetUp(Blobs, Blobs top) override {
    REQUIRE(temperature() > 0) << "temperature is " << temperature() << "; it must be positive.";
    this->WeighTopsByDefault(top);
  }

  void Reshape(Blobs bottom, Blobs top) override {
    REQUIRE(bottom[0]->num_axes() >= 2 && bottom[0]->count() > 0 && bottom[0]->count(2) == 1)
        << "the bottom must be samples x classes, not " << bottom[0]->shape_string() << ".";
    probabilities_.ReshapeLike(*bottom[0]);
    weights_.Reshape({bottom[0]->shape(0)});
    per_class_.Reshape({2, bottom[0]->shape(1)});
    top[0]->Reshape(vector<int>());
  }

  template <typename Device>
  void ForwardOn(Blobs bottom, Blobs top) {
    const int samples = weights_.count(), n = bottom[0]->shape(1);
    const Dtype *logits = Device::data(bottom[0]), scale = 1 / temperature();
    Dtype *all = Device::mutable_data(&probabilities_), *w = Device::mutable_data(&weights_),
          *r = Device::mutable_data(&per_class_), *kept = r + n;  // q / r
    Device::Rows(samples, 4 * n, [=] KERNEL(int64_t row) {
      const Dtype *x = logits + row * n, largest = LargestOf(n, x);
      Dtype* p = all + row * n;
      ForEachOf(n, [=](int c) { p[c] = BoundedExp(scale * (x[c] - largest)); });
      const Dtype total = SumOf<Dtype>(n, [=](int c) { return p[c]; });
      const Dtype gap = SumOf<Dtype>(n, [=](int c) { return p[c] * (largest - x[c]); });
      ForEachOf(n, [=](int c) { p[c] /= total; });
      ForEachOf(1, [=](int) { w[row] = 1 + Exp(-scale * gap / total) / total; });
    });
    Device::RowSums(n, samples, r, [=] KERNEL(int c, int i) { return w[i] * all[i * n + c]; });
    Device::RowSums(n, samples, kept, [=] KERNEL(int c, int i) {
      return w[i] * all[i * n + c] / r[c] * all[i * n + c];
    });
    Device::RowSums(1, n, Device::mutable_data(top[0]),
                    [=] KERNEL(int, int c) { return (1 - kept[c]) / n; });
  }

  template <typename Device>
  void BackwardOn(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
    if (!propagate_down[0]) return;
    const int n = bottom[0]->shape(1);
    const Dtype *all = Device::data(&probabilities_), *w = Device::data(&weights_),
                *r = Device::data(&per_class_), *kept = r + n, *loss_weight = Device::diff(top[0]),
                scale = 1 / temperature() / n;
    Dtype* diff = Device::mutable_diff(bottom[0]);
    Device::Rows(weights_.count(), 3 * n, [=] KERNEL(int64_t row) {
      const Dtype *p = all + row * n, factor = *loss_weight * scale * w[row];
      Dtype* out = diff + row * n;
      ForEachOf(n, [=](int c) { out[c] = p[c] / r[c] * (kept[c] - 2 * p[c]); });  // p dloss/dp
      const Dtype total = SumOf<Dtype>(n, [=](int c) { return out[c]; });
      ForEachOf(n, [=](int c) { out[c] = factor * (out[c] - p[c] * total); });
    });
  }

 private:
  Dtype temperature() const { return this->layer_param_.mcc_param().temperature(); }

  Blob<Dtype> probabilities_, weights_, per_class_;
};

}  // namespace caffe
