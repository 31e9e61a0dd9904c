// InnerProduct, with a weight gradient that is left to the solver's update (sgd.hpp).
#pragma once

#include "caffe/layers/inner_product_layer.hpp"
#include "engine/fast/arrays.hpp"
#include "engine/fast/bfloat16.hpp"
#include "engine/fast/fast_layer.hpp"
#include "engine/fast/layout.hpp"
#include "engine/fast/sgd.hpp"

namespace caffe::fast {

class InnerProduct : public InnerProductLayer<float>, public FastLayer {
 public:
  using InnerProductLayer::InnerProductLayer;

 protected:
  void Forward_cpu(Blobs bottom, Blobs top) override {
    const float* x = bottom[0]->cpu_data();
    float* y = Data(top[0]).Overwrite(Layout::kPlain);
    bfloat16::Multiply(M_, N_, K_, {x, K_}, weights().transposed(), y);
    if (!bias_term_) return;
    MapColumns(M_, N_,
               [=, bias = blobs_[1]->cpu_data()](int64_t i, int64_t c) { y[i] += bias[c]; });
  }

  void Backward_cpu(Blobs top, Flags propagate_down, Blobs bottom) override {
    const float* dy = top[0]->cpu_diff();
    if (param_propagate_down_[0]) {
      const float* x = bottom[0]->cpu_data();
      AddProductToDiff(transpose_ ? x : dy, transpose_ ? dy : x, M_, blobs_[0].get());
    }
    if (bias_term_ && param_propagate_down_[1])
      AddColumnSums(dy, M_, N_, blobs_[1]->mutable_cpu_diff());
    if (propagate_down[0]) {
      bfloat16::Multiply(M_, K_, N_, {dy, N_}, weights(),
                         Diff(bottom[0]).Overwrite(Layout::kPlain));
    }
  }

 private:
  // Outputs x inputs.
  Matrix weights() const {
    const float* values = blobs_[0]->cpu_data();
    return transpose_ ? Matrix{values, N_}.transposed() : Matrix{values, K_};
  }
};

}  // namespace caffe::fast
