// Max and average pooling, channels-last. No mask is kept: the backward pass finds the maxima
// again.
#pragma once

#include "caffe/layers/pooling_layer.hpp"
#include "engine/fast/fast_layer.hpp"

namespace caffe::fast {

class Pooling : public PoolingLayer<float>, public FastLayer {
 public:
  using PoolingLayer::PoolingLayer;
  static bool Serves(const LayerParameter& param) {
    return param.top_size() == 1 && param.pooling_param().pool() != PoolingParameter::STOCHASTIC;
  }

 protected:
  void Forward_cpu(Blobs bottom, Blobs top) override;
  void Backward_cpu(Blobs top, Flags propagate_down, Blobs bottom) override;

 private:
  struct Window;
  Window WindowAt(int row, int column) const;
  void PoolRow(const float* image, int64_t channels, int row, float* out) const;
  void UnpoolImage(const float* image, const float* gradient, int64_t channels, float* out) const;
  template <typename Body>
  void InBundles(int64_t planes, Body body) const;
  bool is_max() const { return layer_param_.pooling_param().pool() == PoolingParameter::MAX; }
};

}  // namespace caffe::fast
