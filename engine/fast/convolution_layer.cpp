#include "engine/fast/convolution_layer.hpp"

#include "engine/fast/arrays.hpp"
#include "engine/fast/bfloat16.hpp"
#include "engine/fast/buffer.hpp"

namespace caffe::fast {

void Convolution::ChooseMethods() {
  const auto axis = [&](int i) -> ConvolutionShape::Axis {
    return {input_shape(i + 1),    output_shape_[i],   kernel_shape_.cpu_data()[i],
            stride_.cpu_data()[i], pad_.cpu_data()[i], dilation_.cpu_data()[i]};
  };
  const ConvolutionShape shape{num_, channels_, num_output_, group_, axis(0), axis(1)};
  if (shape == shape_ && bfloat16::Wanted() == bfloat16_) return;
  for (const auto& a : {shape.y, shape.x}) {
    REQUIRE(a.in + 2 * a.pad > (a.kernel - 1) * a.dilation)
        << "the kernel is larger than the padded input.";
  }
  shape_ = shape;
  bfloat16_ = bfloat16::Wanted();
  direct_.emplace(shape);
  winograd_ = Winograd::Create(shape, phase_ == TRAIN && param_propagate_down(0));
  winograd_backward_ = Winograd::CreateBackward(shape);
  prepared_from_.clear();
}

void Convolution::PrepareWeights() {
  vector<uint64_t> sources{epilogue.relu};
  for (const auto& blob : blobs_) sources.push_back(blob->data()->version());
  for (Layer<float>* layer : epilogue.affine) {
    for (const auto& blob : layer->blobs()) sources.push_back(blob->data()->version());
  }
  if (sources == prepared_from_) return;

  bias_.assign(num_output_, 0);
  if (bias_term_) std::copy_n(blobs_[1]->cpu_data(), num_output_, bias_.begin());
  const float* weights = blobs_[0]->cpu_data();
  Buffer<float> folded;
  if (!epilogue.affine.empty()) {
    vector<float> scales(num_output_, 1);
    for (Layer<float>* layer : epilogue.affine)
      dynamic_cast<ChannelAffine&>(*layer).Compose(scales.data(), bias_.data());
    const int64_t size = blobs_[0]->count(1);
    ParallelFor(num_output_, size,
                [=, scale = scales.data(), out = folded.Hold(shape_.weights())](int64_t k) {
                  for (int64_t i = k * size; i < (k + 1) * size; ++i)
                    out[i] = weights[i] * scale[k];
                });
    weights = folded.get();
  }
  winograd_ ? winograd_->SetWeights(weights) : direct_->SetWeights(weights, epilogue.relu);
  prepared_from_ = sources;
}

const float* Convolution::ReadInput(const Blob<float>* bottom) const {
  return Data(bottom).Read(winograd_ ? winograd_->input_layout() : Layout::kChannelsLast);
}

void Convolution::Forward_cpu(Blobs bottom, Blobs top) {
  if (!is_planar() || num_ == 0) return ConvolutionLayer::Forward_cpu(bottom, top);
  ChooseMethods();
  PrepareWeights();
  for (size_t i = 0; i < bottom.size(); ++i) {
    REQUIRE(bottom[i] != top[i]) << "a convolution cannot work in place.";
    const float* x = ReadInput(bottom[i]);
    float* y = Data(top[i]).Overwrite();
    winograd_ ? winograd_->Forward(x, bias_.data(), epilogue.relu, y)
              : direct_->Forward(x, bias_.data(), y);
  }
}

void Convolution::Backward_cpu(Blobs top, Flags propagate_down, Blobs bottom) {
  if (!is_planar() || num_ == 0) return ConvolutionLayer::Backward_cpu(top, propagate_down, bottom);
  ChooseMethods();
  for (size_t i = 0; i < top.size(); ++i) {
    const auto dy = [&] { return Diff(top[i]).Read(); };
    if (bias_term_ && param_propagate_down(1)) {
      AddColumnSums(dy(), top[i]->count() / num_output_, num_output_,
                    blobs_[1]->mutable_cpu_diff());
    }
    if (param_propagate_down(0)) {
      const float* x = ReadInput(bottom[i]);
      float* dw = blobs_[0]->mutable_cpu_diff();
      winograd_ ? winograd_->AddWeightGradient(x, dy(), dw)
                : direct_->AddWeightGradient(x, dy(), dw);
    }
    if (!propagate_down[i]) continue;
    float* dx = Diff(bottom[i]).Overwrite();
    if (winograd_backward_) {
      winograd_backward_->SetWeights(blobs_[0]->cpu_data(), true);
      winograd_backward_->Forward(dy(), nullptr, false, dx);
    } else {
      direct_->BackwardData(blobs_[0]->cpu_data(), dy(), dx);
    }
  }
}

}  // namespace caffe::fast
