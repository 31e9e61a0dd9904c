// Attention (Vaswani et al., NIPS 2017), without its linear layers. For each image and head:
//
//   P = softmax(Q K' / sqrt(head width)),   Y = P V
//
//   queries   bottom                     top
//   ALL       N x T x 3C: Q, K and V     N x T x C
//   FIRST     the same                   N x 1 x C, for the class token alone
//   LEARNED   N x T x 2C: K and V        N x 1 x C. The blob (C) is the query: SigLIP's pooling
//
// P is computed again for the backward pass, so that all layers share one buffer for it.
#pragma once

#include "layers/device_layer.hpp"

namespace caffe {

template <typename Dtype>
class AttentionLayer : public DeviceLayer<AttentionLayer, Dtype>, public fast::FastLayer {
 public:
  using Blobs = const vector<Blob<Dtype>*>&;
  using DeviceLayer<AttentionLayer, Dtype>::DeviceLayer;

  const char* type() const override { return "Attention"; }
  int ExactNumBottomBlobs() const override { return 1; }
  int ExactNumTopBlobs() const override { return 1; }

  void LayerSetUp(Blobs bottom, Blobs top) override {
    REQUIRE(bottom[0] != top[0]) << "it cannot work in place.";
    if (learned()) this->EnsureBlobs({{bottom[0]->shape(-1) / 2}});
  }

  void Reshape(Blobs bottom, Blobs top) override {
    const int parts = learned() ? 2 : 3;
    heads_ = options().heads();
    REQUIRE(bottom[0]->num_axes() == 3 && heads_ > 0 && bottom[0]->shape(2) % (parts * heads_) == 0)
        << "its bottom must be images x tokens x a multiple of " << parts << " times " << heads_
        << " heads, not " << bottom[0]->shape_string() << ".";
    images_ = bottom[0]->shape(0), tokens_ = bottom[0]->shape(1), row_ = bottom[0]->shape(2);
    width_ = row_ / parts, depth_ = width_ / heads_;
    REQUIRE(!learned() || this->blobs_[0]->count() == width_) << "its query has another width.";
    queries_ = options().queries() == AttentionParameter::ALL ? tokens_ : 1;
    top[0]->Reshape({images_, queries_, width_});
  }

  template <typename Device>
  void ForwardOn(Blobs bottom, Blobs top) {
    const Dtype* x = Device::data(bottom[0]);
    const Dtype* p = Probabilities<Device>(x);
    Device::Products(images_, heads_, queries_, depth_, tokens_, Square(p), Values(x),
                     Merged(Output<Device>(top[0])));
  }

  // dP = dY V',  dS = P (dP - the row's sum of P dP) / sqrt(head width),
  // dV = P' dY,  dK = dS' Q,  dQ = dS K.
  template <typename Device>
  void BackwardOn(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
    const Dtype* x = Device::data(bottom[0]);
    const Dtype *p = Probabilities<Device>(x), *dy = Device::diff(top[0]);
    Dtype* ds = Device::mutable_diff(&Scores());
    Device::Products(images_, heads_, queries_, tokens_, depth_, Merged(dy), Values(x).transposed(),
                     Square(ds));
    const int n = tokens_;
    const Dtype scale = 1 / std::sqrt(Dtype(depth_));
    Device::Rows(images_ * heads_ * queries_, 2 * n, [=] KERNEL(int64_t row) {
      const Dtype* shares = p + row * n;
      Dtype* d = ds + row * n;
      const Dtype mean = SumOf<Dtype>(n, [=](int i) { return shares[i] * d[i]; });
      ForEachOf(n, [=](int i) { d[i] = shares[i] * (d[i] - mean) * scale; });
    });
    const Stack<const Dtype> scores = Square<const Dtype>(ds);
    if (learned() && this->param_propagate_down(0)) {
      each_query_.Reshape({images_, width_});
      Dtype* dq = Device::mutable_data(&each_query_);
      Device::Products(images_, heads_, 1, depth_, tokens_, scores, Keys(x), Merged(dq));
      Device::AddColumnSums(images_, width_, Device::mutable_diff(this->blobs_[0].get()),
                            [=] KERNEL(int64_t i, int64_t) { return dq[i]; });
    }
    if (!propagate_down[0]) return;
    Dtype* dx = Device::mutable_diff(bottom[0]);
    if (queries_ < tokens_) Device::Map(bottom[0]->count(), [=] KERNEL(int64_t i) { dx[i] = 0; });
    Device::Products(images_, heads_, tokens_, depth_, queries_, Square(p).transposed(), Merged(dy),
                     Values(dx));
    Device::Products(images_, heads_, tokens_, depth_, queries_, scores.transposed(),
                     Queries<Device>(x), Keys(dx));
    if (learned()) return;
    Device::Products(images_, heads_, queries_, depth_, tokens_, scores, Keys(x), Part(dx, 0));
  }

  template <typename Device>
  const Dtype* Probabilities(const Dtype* x) {
    Scores().Reshape({images_, heads_, queries_, tokens_});
    Dtype* all = Output<Device>(&Scores());
    Device::Products(images_, heads_, queries_, tokens_, depth_, Queries<Device>(x),
                     Keys(x).transposed(), Square(all));
    const int n = tokens_;
    const Dtype scale = 1 / std::sqrt(Dtype(depth_));
    Device::Rows(images_ * heads_ * queries_, 4 * n, [=] KERNEL(int64_t row) {
      Dtype* s = all + row * n;
      const Dtype largest = LargestOf(n, s);
      ForEachOf(n, [=](int i) { s[i] = BoundedExp((s[i] - largest) * scale); });
      const Dtype share = 1 / SumOf<Dtype>(n, [=](int i) { return s[i]; });
      ForEachOf(n, [=](int i) { s[i] *= share; });
    });
    return all;
  }

 private:
  const AttentionParameter& options() const { return this->layer_param_.attention_param(); }
  bool learned() const { return options().queries() == AttentionParameter::LEARNED; }

  static Blob<Dtype>& Scores() {
    thread_local auto* scores = new Blob<Dtype>;  // It may outlive CUDA's runtime.
    return *scores;
  }

  // Each is a matrix for every image and head.
  template <typename T>
  Stack<T> Part(T* x, int first) const {
    return {x + first, int64_t(tokens_) * row_, depth_, row_, 1};
  }
  template <typename T>
  Stack<T> Keys(T* x) const {
    return Part(x, row_ - 2 * width_);
  }
  template <typename T>
  Stack<T> Values(T* x) const {
    return Part(x, row_ - width_);
  }
  template <typename Device>
  Stack<const Dtype> Queries(const Dtype* x) const {
    if (!learned()) return Part(x, 0);
    return {Device::data(this->blobs_[0].get()), 0, depth_, width_, 1};
  }
  template <typename T>
  Stack<T> Merged(T* y) const {
    return {y, int64_t(queries_) * width_, depth_, width_, 1};
  }
  template <typename T>
  Stack<T> Square(T* p) const {
    const int64_t size = int64_t(queries_) * tokens_;
    return {p, heads_ * size, size, tokens_, 1};
  }

  int images_, heads_, tokens_, queries_, row_, width_, depth_;
  Blob<Dtype> each_query_;
};

}  // namespace caffe
