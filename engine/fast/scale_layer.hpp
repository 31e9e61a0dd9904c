// Scale with a learned factor, and optionally a bias, per channel; channels-last.
#pragma once

#include "caffe/layers/scale_layer.hpp"
#include "engine/fast/arrays.hpp"
#include "engine/fast/fast_layer.hpp"
#include "engine/fast/layout.hpp"

namespace caffe::fast {

class Scale : public ScaleLayer<float>, public FastLayer, public ChannelAffine {
 public:
  using ScaleLayer::ScaleLayer;
  static bool Serves(const LayerParameter& param) {
    return param.bottom_size() == 1 && param.scale_param().axis() == 1 &&
           param.scale_param().num_axes() == 1;
  }
  bool IsAffine() const override { return true; }

  void Compose(float* scale, float* shift) override {
    const float *factor = blobs_[0]->cpu_data(),
                *bias = bias_layer_ ? blobs_[1]->cpu_data() : nullptr;
    for (int c = 0; c < scale_dim_; ++c) {
      scale[c] *= factor[c];
      shift[c] = shift[c] * factor[c] + (bias ? bias[c] : 0);
    }
  }

 protected:
  void Forward_cpu(Blobs bottom, Blobs top) override {
    vector<float> scales(scale_dim_, 1), shifts(scale_dim_, 0);
    Compose(scales.data(), shifts.data());
    const float* x = Data(bottom[0]).Read();
    if (bottom[0] == top[0] && param_propagate_down(0))
      Copy(x, temp_.count(), Data(&temp_).Overwrite());
    float* y = Data(top[0]).Overwrite();
    MapColumns(rows(), scale_dim_,
               [=, scale = scales.data(), shift = shifts.data()](int64_t i, int64_t c) {
                 y[i] = x[i] * scale[c] + shift[c];
               });
  }

  void Backward_cpu(Blobs top, Flags propagate_down, Blobs bottom) override {
    const float* dy = Diff(top[0]).Read();
    if (bias_layer_ && param_propagate_down(1))
      AddColumnSums(dy, rows(), scale_dim_, blobs_[1]->mutable_cpu_diff());
    if (param_propagate_down(0)) {
      const float* x = Data(bottom[0] == top[0] ? &temp_ : bottom[0]).Read();
      AddColumnSums(rows(), scale_dim_, blobs_[0]->mutable_cpu_diff(),
                    [=](int64_t i, int64_t) { return dy[i] * x[i]; });
    }
    if (!propagate_down[0]) return;
    float* dx = Diff(bottom[0]).Overwrite();
    MapColumns(rows(), scale_dim_, [=, scale = blobs_[0]->cpu_data()](int64_t i, int64_t c) {
      dx[i] = dy[i] * scale[c];
    });
  }

 private:
  int rows() const { return outer_dim_ * inner_dim_; }
};

}  // namespace caffe::fast
