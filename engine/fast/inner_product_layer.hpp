// InnerProduct, with a weight gradient that may be left to the solver's update (sgd.hpp).
#pragma once

#include "caffe/layers/inner_product_layer.hpp"
#include "engine/fast/fast_layer.hpp"
#include "engine/fast/int8.hpp"

namespace caffe::fast {

class InnerProduct : public InnerProductLayer<float>, public FastLayer, public Fusing {
 public:
  using InnerProductLayer::InnerProductLayer;
  bool FusesAffine() const override { return false; }
  bool FusesRelu() const override { return bias_term_; }

  template <typename Device>
  void ForwardOn(Blobs bottom, Blobs top) {
    const float* x = Device::data(bottom[0]);
    float* y = Device::Data(top[0]).Overwrite(Layout::kPlain);
    if (Device::kIsHost && in_int8() && M_) {
      if (!int8_) int8_ = CreateInt8Product();
      const float* bias = bias_term_ ? blobs_[1]->cpu_data() : nullptr;
      return int8_->Multiply(M_, x, *blobs_[0], {nullptr, bias, epilogue.relu}, y);
    }
    Device::Multiply(!transpose_, M_, N_, K_, x, Device::data(blobs_[0].get()), y);
    if (!bias_term_) return;
    const float *bias = Device::data(blobs_[1].get()), floor = epilogue.relu ? 0 : -INFINITY;
    const int64_t width = N_;
    Device::Grid(M_, N_, [=] KERNEL(int row, int c) {
      const float sum = y[row * width + c] + bias[c];
      y[row * width + c] = sum < floor ? floor : sum;
    });
  }

  template <typename Device>
  void BackwardOn(Blobs top, Flags propagate_down, Blobs bottom) {
    const float* dy = Device::diff(top[0]);
    if (param_propagate_down_[0]) {
      const float* x = Device::data(bottom[0]);
      Device::AddProductToDiff(transpose_ ? x : dy, transpose_ ? dy : x, M_, blobs_[0].get());
    }
    if (bias_term_ && param_propagate_down_[1]) {
      Device::AddColumnSums(M_, N_, Device::mutable_diff(blobs_[1].get()),
                            [=] KERNEL(int64_t i, int64_t) { return dy[i]; });
    }
    if (propagate_down[0]) {
      Device::Multiply(transpose_, M_, K_, N_, dy, Device::data(blobs_[0].get()),
                       Device::Diff(bottom[0]).Overwrite(Layout::kPlain));
    }
  }

 protected:
  DECLARE_PASSES;

 private:
  bool in_int8() const {
    return layer_param_.inner_product_param().int8() && phase_ == TEST && !transpose_;
  }

  std::unique_ptr<Int8Product> int8_;
};

}  // namespace caffe::fast
