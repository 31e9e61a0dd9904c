// Tokens (Dosovitskiy et al., ICLR 2021): a map of patches, N x C x H x W, as a sequence
// N x T x C, plus a learned vector for each position. T is H W; or with `class_token` one more, and
// the first token is then its position's vector alone.
//
// Blob: the positions, T x C.
#pragma once

#include "layers/device_layer.hpp"

namespace caffe {

template <typename Dtype>
class TokensLayer : public DeviceLayer<TokensLayer, Dtype>, public fast::FastLayer {
 public:
  using Blobs = const vector<Blob<Dtype>*>&;
  using DeviceLayer<TokensLayer, Dtype>::DeviceLayer;

  const char* type() const override { return "Tokens"; }
  int ExactNumBottomBlobs() const override { return 1; }
  int ExactNumTopBlobs() const override { return 1; }

  void LayerSetUp(Blobs bottom, Blobs top) override {
    REQUIRE(bottom[0] != top[0] && bottom[0]->num_axes() > 2)
        << "it takes a map of patches, and cannot work in place.";
    this->EnsureBlobs({{extra() + bottom[0]->count(2), bottom[0]->shape(1)}});
  }

  void Reshape(Blobs bottom, Blobs top) override {
    const vector<int> shape{extra() + bottom[0]->count(2), bottom[0]->shape(1)};
    REQUIRE(shape == this->blobs_[0]->shape())
        << "its positions do not fit patches of the shape " << bottom[0]->shape_string() << ".";
    top[0]->Reshape({bottom[0]->shape(0), shape[0], shape[1]});
  }

  template <typename Device>
  void ForwardOn(Blobs bottom, Blobs top) {
    const int tokens = top[0]->shape(1), width = top[0]->shape(2), first = extra();
    const Dtype *x = Device::data(bottom[0]), *positions = Device::data(this->blobs_[0].get());
    Dtype* y = Output<Device>(top[0]);
    Device::Grid(top[0]->count(0, 2), width, [=] KERNEL(int row, int c) {
      const int image = row / tokens, token = row % tokens;
      const int patch = (image * width + c) * (tokens - first) + token - first;
      y[row * width + c] = positions[token * width + c] + (token < first ? 0 : x[patch]);
    });
  }

  template <typename Device>
  void BackwardOn(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
    const int tokens = top[0]->shape(1), width = top[0]->shape(2), first = extra();
    const Dtype* dy = Device::diff(top[0]);
    if (this->param_propagate_down(0)) {
      Device::AddColumnSums(top[0]->shape(0), tokens * width,
                            Device::mutable_diff(this->blobs_[0].get()),
                            [=] KERNEL(int64_t i, int64_t) { return dy[i]; });
    }
    if (!propagate_down[0]) return;
    Dtype* dx = Device::mutable_diff(bottom[0]);
    Device::Grid(bottom[0]->count(0, 2), tokens - first, [=] KERNEL(int row, int patch) {
      dx[row * (tokens - first) + patch] =
          dy[(row / width * tokens + first + patch) * width + row % width];
    });
  }

 private:
  int extra() const { return this->layer_param_.tokens_param().class_token(); }
};

}  // namespace caffe
