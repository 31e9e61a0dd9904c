// BatchNorm, channels-last.
#pragma once

#include "caffe/layers/batch_norm_layer.hpp"
#include "engine/fast/fast_layer.hpp"

namespace caffe::fast {

class BatchNorm : public BatchNormLayer<float>, public FastLayer, public ChannelAffine {
 public:
  using BatchNormLayer::BatchNormLayer;
  bool IsAffine() const override { return use_global_stats_; }
  void Compose(float* scale, float* shift) override;

 protected:
  void Forward_cpu(Blobs bottom, Blobs top) override;
  void Backward_cpu(Blobs top, Flags propagate_down, Blobs bottom) override;

 private:
  void UseStoredStatistics();
  void MeasureBatch(const float* x, int rows);

  vector<float> means_, inverse_deviations_;
};

}  // namespace caffe::fast
