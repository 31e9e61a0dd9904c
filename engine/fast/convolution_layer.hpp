// Two-dimensional Convolution, by Winograd's method where that is cheaper and by oneDNN or cuDNN
// elsewhere. Fused batch norm and scale layers are folded into the weights. Prepared weights are
// kept until a blob behind them changes, so a frozen layer prepares them once.
#pragma once

#include "caffe/layers/conv_layer.hpp"
#include "engine/base/run.hpp"
#include "engine/fast/convolution_methods.hpp"
#include "engine/fast/fast_layer.hpp"
#include "engine/fast/int8.hpp"

namespace caffe::fast {

class Convolution : public ConvolutionLayer<float>, public FastLayer, public Fusing {
 public:
  using ConvolutionLayer::ConvolutionLayer;
  bool FusesAffine() const override { return is_planar(); }
  bool FusesRelu() const override { return is_planar(); }

  template <typename Device>
  void ForwardOn(Blobs bottom, Blobs top) {
    if (!is_planar() || num_ == 0) {
      return Device::kIsHost ? ConvolutionLayer::Forward_cpu(bottom, top)
                             : ConvolutionLayer::Forward_gpu(bottom, top);
    }
    if (Device::kIsHost && layer_param_.convolution_param().int8() && phase_ == TEST &&
        group_ == 1 && bottom.size() == 1 && bottom[0] != top[0]) {
      return ForwardInInt8(bottom[0], top[0]);
    }
    ChooseMethods<Device>();
    PrepareWeights<Device>();
    const float* bias =
        Device::data(bias_term_ && epilogue.affine.empty() ? blobs_[1].get() : &shifts_);
    for (size_t i = 0; i < bottom.size(); ++i) {
      REQUIRE(bottom[i] != top[i]) << "a convolution cannot work in place.";
      const float* x = Device::Data(bottom[i]).Read(input_layout());
      float* y = Device::Data(top[i]).Overwrite();
      winograd_ ? winograd_->Forward(x, bias, epilogue.relu, y) : direct_->Forward(x, bias, y);
    }
  }

  template <typename Device>
  void BackwardOn(Blobs top, Flags propagate_down, Blobs bottom) {
    if (!is_planar() || num_ == 0) {
      return Device::kIsHost ? ConvolutionLayer::Backward_cpu(top, propagate_down, bottom)
                             : ConvolutionLayer::Backward_gpu(top, propagate_down, bottom);
    }
    ChooseMethods<Device>();
    for (size_t i = 0; i < top.size(); ++i) {
      const float* dy = Device::Diff(top[i]).Read();
      if (bias_term_ && param_propagate_down(1)) {
        Device::AddColumnSums(top[i]->count() / num_output_, num_output_,
                              Device::mutable_diff(blobs_[1].get()),
                              [=] KERNEL(int64_t j, int64_t) { return dy[j]; });
      }
      if (param_propagate_down(0)) {
        const float* x = Device::Data(bottom[i]).Read(input_layout());
        float* dw = Device::mutable_diff(blobs_[0].get());
        winograd_ ? winograd_->AddWeightGradient(x, dy, dw) : direct_->AddWeightGradient(x, dy, dw);
      }
      if (!propagate_down[i]) continue;
      const float* weights = Device::data(blobs_[0].get());
      float* dx = Device::Diff(bottom[i]).Overwrite();
      if (winograd_backward_) {
        winograd_backward_->SetWeights(weights, true);
        winograd_backward_->Forward(dy, nullptr, false, dx);
      } else {
        direct_->BackwardData(weights, dy, dx);
      }
    }
  }

  template <typename Device>
  void PrepareWeights() {
    vector<uint64_t> sources{epilogue.relu};
    for (const auto& blob : blobs_) sources.push_back(blob->data()->version());
    for (Layer<float>* layer : epilogue.affine) {
      for (const auto& blob : layer->blobs()) sources.push_back(blob->data()->version());
    }
    if (sources == prepared_from_) return;

    const float* weights = Device::data(blobs_[0].get());
    if (!bias_term_ || !epilogue.affine.empty()) ComposeAffine();
    std::optional<Blob<float>> folded;
    if (!epilogue.affine.empty()) {
      const int size = blobs_[0]->count(1);
      const float* scales = Device::data(&scales_);
      float* out = Device::Data(&folded.emplace(blobs_[0]->shape())).Overwrite(Layout::kPlain);
      Device::Grid(num_output_, size, [=] KERNEL(int k, int i) {
        out[k * size + i] = weights[k * size + i] * scales[k];
      });
      weights = out;
    }
    winograd_ ? winograd_->SetWeights(weights) : direct_->SetWeights(weights, epilogue.relu);
    prepared_from_ = sources;
  }

 protected:
  DECLARE_PASSES;

 private:
  bool is_planar() const { return num_spatial_axes_ == 2 && channel_axis_ == 1; }
  Layout input_layout() const {
    return winograd_ ? winograd_->input_layout() : direct_->input_layout();
  }

  ConvolutionShape Shape() {
    const auto axis = [&](int i) -> ConvolutionShape::Axis {
      return {input_shape(i + 1),    output_shape_[i],   kernel_shape_.cpu_data()[i],
              stride_.cpu_data()[i], pad_.cpu_data()[i], dilation_.cpu_data()[i]};
    };
    for (const auto& a : {axis(0), axis(1)}) {
      REQUIRE(a.in + 2 * a.pad > (a.kernel - 1) * a.dilation)
          << "the kernel is larger than the padded input.";
    }
    return {num_, channels_, num_output_, group_, axis(0), axis(1)};
  }

  template <typename Device>
  void ChooseMethods() {
    const ConvolutionShape shape = Shape();
    const auto setting = std::make_pair(bool(Device::kIsHost), Run::Get().precision);
    if (shape == shape_ && setting == setting_) return;
    shape_ = shape;
    setting_ = setting;
    direct_ = Device::CreateDirectConvolution(shape);
    winograd_ = Device::CreateWinograd(shape, phase_ == TRAIN && param_propagate_down(0));
    const bool unit_stride = shape.y.stride == 1 && shape.x.stride == 1;
    winograd_backward_ = unit_stride ? Device::CreateWinograd(shape.backward(), true) : nullptr;
    prepared_from_.clear();
  }

  void ForwardInInt8(const Blob<float>* bottom, Blob<float>* top) {
    if (!int8_) int8_ = CreateInt8Product();
    ComposeAffine();
    int8_->Convolve(Shape(), Data(bottom).Read(), *blobs_[0],
                    {scales_.cpu_data(), shifts_.cpu_data(), epilogue.relu}, Data(top).Overwrite());
  }

  // The bias and the fused layers, as one scale and shift per output.
  void ComposeAffine() {
    scales_.Reshape({num_output_});
    shifts_.Reshape({num_output_});
    float *scales = scales_.mutable_cpu_data(), *shifts = shifts_.mutable_cpu_data();
    std::fill_n(scales, num_output_, 1);
    std::fill_n(shifts, num_output_, 0);
    if (bias_term_) std::copy_n(blobs_[1]->cpu_data(), num_output_, shifts);
    for (Layer<float>* layer : epilogue.affine)
      dynamic_cast<ChannelAffine&>(*layer).Compose(scales, shifts);
  }

  ConvolutionShape shape_{};
  std::pair<bool, SolverParameter::Precision> setting_;
  std::unique_ptr<DirectConvolution> direct_;
  std::unique_ptr<Winograd> winograd_, winograd_backward_;
  std::unique_ptr<Int8Product> int8_;
  vector<uint64_t> prepared_from_;
  Blob<float> scales_, shifts_;
};

}  // namespace caffe::fast
