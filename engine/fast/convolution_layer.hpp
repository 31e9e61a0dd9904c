// Two-dimensional Convolution, by Winograd's method where that is cheaper and by oneDNN elsewhere.
// Fused batch norm and scale layers are folded into the weights. Prepared weights are kept until a
// blob behind them changes, so a frozen layer prepares them once.
#pragma once

#include "caffe/layers/conv_layer.hpp"
#include "engine/fast/direct_convolution.hpp"
#include "engine/fast/fast_layer.hpp"
#include "engine/fast/winograd.hpp"

namespace caffe::fast {

class Convolution : public ConvolutionLayer<float>, public FastLayer, public Fusing {
 public:
  using ConvolutionLayer::ConvolutionLayer;
  bool FusesAffine() const override { return is_planar(); }
  bool FusesRelu() const override { return is_planar(); }

 protected:
  void Forward_cpu(Blobs bottom, Blobs top) override;
  void Backward_cpu(Blobs top, Flags propagate_down, Blobs bottom) override;

 private:
  bool is_planar() const { return num_spatial_axes_ == 2 && channel_axis_ == 1; }
  void ChooseMethods();
  void PrepareWeights();
  const float* ReadInput(const Blob<float>* bottom) const;

  ConvolutionShape shape_{};
  bool bfloat16_ = false;
  std::optional<DirectConvolution> direct_;
  std::unique_ptr<Winograd> winograd_, winograd_backward_;
  vector<uint64_t> prepared_from_;
  vector<float> bias_;
};

}  // namespace caffe::fast
