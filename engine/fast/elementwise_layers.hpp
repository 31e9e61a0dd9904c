// Layers that treat each value alike, and so work in whichever layout they are given.
#pragma once

#include "caffe/layers/dropout_layer.hpp"
#include "caffe/layers/eltwise_layer.hpp"
#include "caffe/layers/relu_layer.hpp"
#include "caffe/layers/split_layer.hpp"
#include "engine/base/random.hpp"
#include "engine/fast/fast_layer.hpp"

namespace caffe::fast {

// out = the sum of weights[i] * terms[i], for two terms or more.
template <typename Device>
void WeightedSum(const vector<Values>& terms, const vector<float>& weights, bool relu, int count,
                 Values out) {
  const Layout layout = terms[0].layout();
  vector<const float*> inputs;
  for (const Values& term : terms) inputs.push_back(term.Read(layout));
  float* y = out.Overwrite(layout);
  for (size_t term = 1; term < terms.size(); ++term) {
    const float *a = term == 1 ? inputs[0] : y, *b = inputs[term];
    const float a_weight = term == 1 ? weights[0] : 1, b_weight = weights[term];
    const float floor = relu && term + 1 == terms.size() ? 0 : -INFINITY;
    Device::Map(count, [=] KERNEL(int64_t i) {
      const float sum = a_weight * a[i] + b_weight * b[i];
      y[i] = sum < floor ? floor : sum;
    });
  }
}

class Relu : public ReLULayer<float>, public FastLayer {
 public:
  using ReLULayer::ReLULayer;

  template <typename Device>
  void ForwardOn(Blobs bottom, Blobs top) {
    const Layout layout = Device::Data(bottom[0]).layout();
    const float* x = Device::Data(bottom[0]).Read(layout);
    float* y = Device::Data(top[0]).Overwrite(layout);
    const float slope = layer_param_.relu_param().negative_slope();
    Device::Map(top[0]->count(),
                [=] KERNEL(int64_t i) { y[i] = Rectify(x[i]) + slope * (x[i] < 0 ? x[i] : 0); });
  }

  template <typename Device>
  void BackwardOn(Blobs top, Flags propagate_down, Blobs bottom) {
    if (!propagate_down[0]) return;
    const Layout layout = Device::Data(bottom[0]).layout();
    const float *x = Device::Data(bottom[0]).Read(layout), *dy = Device::Diff(top[0]).Read(layout);
    float* dx = Device::Diff(bottom[0]).Overwrite(layout);
    const float slope = layer_param_.relu_param().negative_slope();
    Device::Map(top[0]->count(), [=] KERNEL(int64_t i) { dx[i] = dy[i] * (x[i] > 0 ? 1 : slope); });
  }

 protected:
  DECLARE_PASSES;
};

// Stores no mask: both passes compute it from one key. Always channels-last, so that the mask does
// not depend on who last read the blob.
class Dropout : public DropoutLayer<float>, public FastLayer {
 public:
  using DropoutLayer::DropoutLayer;

  template <typename Device>
  void ForwardOn(Blobs bottom, Blobs top) {
    REQUIRE(threshold_ >= 0 && threshold_ < 1)
        << "dropout_ratio is " << threshold_ << "; it must be in [0, 1).";
    if (phase_ == TRAIN) key_ = RandomKey();
    const float* x = Device::Data(bottom[0]).Read();
    Mask<Device>(x, top[0]->count(), Device::Data(top[0]).Overwrite());
  }

  template <typename Device>
  void BackwardOn(Blobs top, Flags propagate_down, Blobs bottom) {
    if (!propagate_down[0]) return;
    const float* dy = Device::Diff(top[0]).Read();
    Mask<Device>(dy, top[0]->count(), Device::Diff(bottom[0]).Overwrite());
  }

  template <typename Device>
  void Mask(const float* in, int count, float* out) const {
    if (phase_ != TRAIN && in == out) return;
    const uint64_t key = key_;
    const uint32_t threshold = phase_ == TRAIN ? uint_thres_ : 0;
    const float scale = phase_ == TRAIN ? scale_ : 1;
    Device::Map(count, [=] KERNEL(int64_t i) {
      out[i] = in[i] * (Draw32(key, i) >= threshold ? scale : 0);
    });
  }

 protected:
  DECLARE_PASSES;

 private:
  uint64_t key_ = 0;
};

// Eltwise with operation: SUM.
class Sum : public EltwiseLayer<float>, public FastLayer, public Fusing {
 public:
  using EltwiseLayer::EltwiseLayer;
  static bool Serves(const LayerParameter& param) {
    return param.eltwise_param().operation() == EltwiseParameter::SUM;
  }
  bool FusesAffine() const override { return false; }
  bool FusesRelu() const override { return true; }

  template <typename Device>
  void ForwardOn(Blobs bottom, Blobs top) {
    vector<Values> terms;
    std::transform(bottom.begin(), bottom.end(), back_inserter(terms), Device::Data);
    WeightedSum<Device>(terms, coeffs_, epilogue.relu, top[0]->count(), Device::Data(top[0]));
  }

  template <typename Device>
  void BackwardOn(Blobs top, Flags propagate_down, Blobs bottom) {
    const Layout layout = Device::Diff(top[0]).layout();
    const float* dy = Device::Diff(top[0]).Read(layout);
    for (int term = bottom.size() - 1; term >= 0; --term) {  // The first may be the top.
      if (!propagate_down[term]) continue;
      float* dx = Device::Diff(bottom[term]).Overwrite(layout);
      const float weight = coeffs_[term];
      Device::Map(top[0]->count(), [=] KERNEL(int64_t i) { dx[i] = weight * dy[i]; });
    }
  }

 protected:
  DECLARE_PASSES;
};

class Split : public SplitLayer<float> {
 public:
  using SplitLayer::SplitLayer;

  template <typename Device>
  void ForwardOn(Blobs bottom, Blobs top) {
    SplitLayer::Forward_cpu(bottom, top);  // It only shares the memory.
  }

  template <typename Device>
  void BackwardOn(Blobs top, Flags propagate_down, Blobs bottom) {
    if (!propagate_down[0] || top.size() == 1) {
      return Device::kIsHost ? SplitLayer::Backward_cpu(top, propagate_down, bottom)
                             : SplitLayer::Backward_gpu(top, propagate_down, bottom);
    }
    vector<Values> terms;
    std::transform(top.begin(), top.end(), back_inserter(terms), Device::Diff);
    WeightedSum<Device>(terms, vector<float>(top.size(), 1), false, count_,
                        Device::Diff(bottom[0]));
  }

 protected:
  DECLARE_PASSES;
};

}  // namespace caffe::fast
