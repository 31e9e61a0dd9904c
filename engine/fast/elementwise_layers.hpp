// Layers that treat each value alike, and so work in whichever layout they are given.
#pragma once

#include "caffe/layers/dropout_layer.hpp"
#include "caffe/layers/eltwise_layer.hpp"
#include "caffe/layers/relu_layer.hpp"
#include "caffe/layers/split_layer.hpp"
#include "engine/fast/fast_layer.hpp"

namespace caffe::fast {

class Relu : public ReLULayer<float>, public FastLayer {
 public:
  using ReLULayer::ReLULayer;

 protected:
  void Forward_cpu(Blobs bottom, Blobs top) override;
  void Backward_cpu(Blobs top, Flags propagate_down, Blobs bottom) override;
};

// Stores no mask: both passes compute it from one key.
class Dropout : public DropoutLayer<float>, public FastLayer {
 public:
  using DropoutLayer::DropoutLayer;

 protected:
  void Forward_cpu(Blobs bottom, Blobs top) override;
  void Backward_cpu(Blobs top, Flags propagate_down, Blobs bottom) override;

 private:
  void Mask(const float* in, int count, float* out) const;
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

 protected:
  void Forward_cpu(Blobs bottom, Blobs top) override;
  void Backward_cpu(Blobs top, Flags propagate_down, Blobs bottom) override;
};

class Split : public SplitLayer<float> {
 public:
  using SplitLayer::SplitLayer;

 protected:
  void Backward_cpu(Blobs top, Flags propagate_down, Blobs bottom) override;
};

}  // namespace caffe::fast
