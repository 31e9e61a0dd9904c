// JMMDLoss: joint maximum mean discrepancy (Long et al., ICML 2017). It is MMD under the product of
// a kernel k on the features and a kernel l on the predictions:
//
//   loss = sum_ij W_ij k(d_ij) l(e_ij),   A = W k' l for the features, and W k l' for the
//   predictions
//
// Bottoms: source and target features, and source and target probabilities. A fifth (labels, in the
// original's prototxts) is never read. With two tops, both hold the loss: the first's weight counts
// for the features, and the second's for the predictions.
#pragma once

#include "engine/base/run.hpp"
#include "layers/mmd_batch.hpp"

namespace caffe {

template <typename Dtype>
class JMMDLossLayer : public DeviceLayer<JMMDLossLayer, Dtype>, public Stateful {
 public:
  using Blobs = const vector<Blob<Dtype>*>&;
  using DeviceLayer<JMMDLossLayer, Dtype>::DeviceLayer;

  const char* type() const override { return "JMMDLoss"; }
  int MinBottomBlobs() const override { return 4; }
  int MaxBottomBlobs() const override { return 5; }
  int MinTopBlobs() const override { return 1; }
  int MaxTopBlobs() const override { return 2; }
  bool AutoTopBlobs() const override { return true; }
  bool AllowForceBackward(int bottom) const override { return bottom < 4; }

  void LayerSetUp(Blobs, Blobs top) override {
    const JMMDParameter& param = options();
    REQUIRE(param.label_kernel_mode() == param.PROB_RBF)
        << "only the JAN paper's kernel is implemented. Set 'label_kernel_mode: PROB_RBF'.";
    REQUIRE(param.auto_sigma() || (param.sigma() > 0 && std::isnormal(1 / param.sigma())))
        << "sigma is " << param.sigma() << "; it must be positive, unless auto_sigma is set.";
    features_.SetKernels(param.kernel_num(), param.kernel_mul(), 1);
    predictions_.SetKernels(param.label_kernel_num(), param.label_kernel_mul(), 1, "label_");
    // Here the bandwidth is multiplied, and not its reciprocal. That matters for an even number.
    const mmd::State<Dtype> state{predictions_.state_.mutable_cpu_data(), predictions_.kernels_};
    for (int u = 0; u < state.kernels; ++u) state.multiples()[u] = 1 / state.multiples()[u];
    state.SetBandwidth(param.sigma(), false);
    this->WeighTopsByDefault(top);
  }

  void Reshape(Blobs bottom, Blobs top) override {
    features_.Reshape(*bottom[0], *bottom[1]);
    predictions_.Reshape(*bottom[2], *bottom[3]);
    REQUIRE(features_.sources_ == predictions_.sources_ &&
            features_.targets_ == predictions_.targets_)
        << "each domain needs as many rows of predictions as of features.";
    for (Blob<Dtype>* each : top) each->Reshape(vector<int>());
  }

  vector<double> SaveState() override { return features_.SaveState(); }
  void LoadState(const vector<double>& values) override { features_.LoadState(values); }

  template <typename Device>
  void ForwardOn(Blobs bottom, Blobs top) {
    features_.template Centre<Device>(bottom[0], bottom[1]);
    features_.template MeasureDistances<Device>(options().fix_gamma(), false);
    predictions_.template Centre<Device>(bottom[2], bottom[3]);
    predictions_.template MeasureDistances<Device>(!options().auto_sigma(), false);
    if (options().estimator() == MMDParameter::LINEAR) {
      features_.template DrawQuadruples<Device>();
      features_.template WeighDrawnPairs<Device>();
    } else {
      const int n = features_.rows();
      const auto weights = features_.WeightsOfAll(options().estimator() == MMDParameter::UNBIASED);
      Dtype* w = Device::mutable_data(&features_.pairs_);
      Device::Grid(n, n, [=] KERNEL(int i, int j) { w[i * n + j] = weights(i, j); });
    }
    if (options().kernel_num() == 5 && options().kernel_mul() == 2 &&
        options().label_kernel_num() == 1) {
      SumKernels<Device, true>(top);
    } else {
      SumKernels<Device, false>(top);
    }
  }

  // Turns W into each side's A. The usual kernels, five that double and one, need no loop.
  template <typename Device, bool kUsual>
  void SumKernels(Blobs top) {
    const int n = features_.rows();
    const auto k = features_.template StateOn<Device>(),
               l = predictions_.template StateOn<Device>();
    const Dtype *d = Device::data(&features_.distances_),
                *e = Device::data(&predictions_.distances_);
    Dtype *a = Device::mutable_data(&features_.pairs_),
          *b = Device::mutable_data(&predictions_.pairs_),
          *sums = Device::mutable_data(&features_.per_row_);
    Device::RowSums(n, n, sums, [=] KERNEL(int i, int j) {
      const int pair = i * n + j;
      const Dtype weight = a[pair], ks = kUsual ? 5 : k.kernels, ls = kUsual ? 1 : l.kernels;
      const mmd::Mixture<Dtype> x = k.template Mix<kUsual ? 5 : 0>(d[pair]),
                                y = l.template Mix<kUsual ? 1 : 0>(e[pair]);
      a[pair] = weight * x.slope * (y.value + ls);
      b[pair] = weight * y.slope * (x.value + ks);
      return weight * (x.value * y.value + x.value * ls + y.value * ks);  // k l - k(0) l(0)
    });
    for (Blob<Dtype>* each : top) {
      Device::RowSums(1, n, Device::mutable_data(each), [=] KERNEL(int, int i) { return sums[i]; });
    }
  }

  template <typename Device>
  void BackwardOn(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
    features_.template Differentiate<Device>(Device::diff(top[0]),
                                             mmd::Diffs<Device>(bottom, propagate_down));
    const auto diffs = mmd::Diffs<Device>(bottom, propagate_down, 2);
    if (options().label_back_propagate()) {
      return predictions_.template Differentiate<Device>(Device::diff(top.back()), diffs);
    }
    for (int side = 0; side < 2; ++side) {
      Dtype* out = diffs[side];
      if (out) Device::Map(bottom[2 + side]->count(), [=] KERNEL(int64_t i) { out[i] = 0; });
    }
  }

 private:
  const JMMDParameter& options() const { return this->layer_param_.jmmd_param(); }

  mmd::Batch<Dtype> features_, predictions_;
};

}  // namespace caffe
