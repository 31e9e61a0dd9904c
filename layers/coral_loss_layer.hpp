// CORALLoss: |Cs - Ct|^2 / (4 d^2), for the covariances of two domains' d features (Sun and Saenko,
// ECCV workshops 2016).
//
// Bottoms: source and target features, flattened per row. Top: a scalar. No covariance is formed.
// With z the rows less their domain's mean, G = z z', and w = 1 / (ns - 1) or -1 / (nt - 1):
//
//   loss = sum_ij w_i w_j G_ij^2 / (4 d^2)        dloss/dz_i = sum_j w_i w_j G_ij z_j / d^2
#pragma once

#include "layers/mmd_batch.hpp"

namespace caffe {

template <typename Dtype>
class CORALLossLayer : public DeviceLayer<CORALLossLayer, Dtype> {
 public:
  using Blobs = const vector<Blob<Dtype>*>&;
  using DeviceLayer<CORALLossLayer, Dtype>::DeviceLayer;

  const char* type() const override { return "CORALLoss"; }
  int ExactNumBottomBlobs() const override { return 2; }
  int ExactNumTopBlobs() const override { return 1; }
  bool AutoTopBlobs() const override { return true; }

  void LayerSetUp(Blobs, Blobs top) override { this->WeighTopsByDefault(top); }

  void Reshape(Blobs bottom, Blobs top) override {
    mmd::RequireTwoDomains(*bottom[0], *bottom[1], "CORAL");
    const int rows = bottom[0]->shape(0) + bottom[1]->shape(0), width = bottom[0]->count(1);
    centred_.Reshape({rows, width});
    pairs_.Reshape({rows, rows});
    means_.Reshape({width});
    sums_.Reshape({rows});
    top[0]->Reshape(vector<int>());
  }

  template <typename Device>
  void ForwardOn(Blobs bottom, Blobs top) {
    const int n = centred_.shape(0), width = centred_.shape(1), sources = bottom[0]->shape(0);
    Dtype *means = Device::mutable_data(&means_), *g = Device::mutable_data(&pairs_),
          *sums = Device::mutable_data(&sums_);
    for (int side = 0; side < 2; ++side) {
      const int rows = bottom[side]->shape(0);
      const Dtype* x = Device::data(bottom[side]);
      Dtype* z = Device::mutable_data(&centred_) + side * sources * width;
      Device::RowSums(width, rows, means,
                      [=] KERNEL(int k, int i) { return x[i * width + k] / rows; });
      Device::Grid(rows, width,
                   [=] KERNEL(int i, int k) { z[i * width + k] = x[i * width + k] - means[k]; });
    }
    Device::Gram(n, width, Device::data(&centred_), g);
    const Dtype s = Dtype(1) / (sources - 1) / width, t = Dtype(-1) / (n - sources - 1) / width;
    Device::RowSums(n, n, sums, [=] KERNEL(int i, int j) {
      const Dtype product = g[i * n + j];
      return product * (g[i * n + j] = (i < sources ? s : t) * (j < sources ? s : t) * product);
    });
    Device::RowSums(1, n, Device::mutable_data(top[0]),
                    [=] KERNEL(int, int i) { return sums[i] / 4; });
  }

  template <typename Device>
  void BackwardOn(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
    const int n = centred_.shape(0), width = centred_.shape(1), sources = bottom[0]->shape(0);
    const Dtype* loss_weight = Device::diff(top[0]);
    for (int side = 0; side < 2; ++side) {
      if (!propagate_down[side]) continue;
      Dtype* out = Device::mutable_diff(bottom[side]);
      Device::Gemm(false, false, bottom[side]->shape(0), width, n,
                   Device::data(&pairs_) + side * sources * n, Device::data(&centred_), false, out);
      Device::Map(bottom[side]->count(), [=] KERNEL(int64_t i) { out[i] *= *loss_weight; });
    }
  }

 private:
  Blob<Dtype> centred_, pairs_, means_, sums_;
};

}  // namespace caffe
