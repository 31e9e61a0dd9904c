#include "engine/fast/lrn_layer.hpp"

#include "engine/base/parallel_for.hpp"
#include "engine/base/vector_math.hpp"
#include "engine/fast/layout.hpp"

namespace caffe::fast {

// One thread's work on one pixel's channels.
class Lrn::Pixel {
 public:
  explicit Pixel(const Lrn& layer)
      : channels_(layer.channels_),
        size_(layer.size_),
        k_(layer.k_),
        alpha_(layer.alpha_ / layer.size_),
        beta_(layer.beta_),
        padded_(channels_ + size_ - 1),
        sums_(channels_),
        power_(channels_) {}

  void Forward(const float* x, float* y) {
    Normaliser(x);
    for (int c = 0; c < channels_; ++c) y[c] = x[c] * power_[c];
  }

  void Backward(const float* x, const float* dy, float* dx) {
    Normaliser(x);
    SumNeighbours([&](int c) { return dy[c] * x[c] * power_[c] / (k_ + alpha_ * sums_[c]); });
    const float factor = 2 * alpha_ * beta_;
    for (int c = 0; c < channels_; ++c) dx[c] = dy[c] * power_[c] - factor * x[c] * sums_[c];
  }

 private:
  template <typename Term>
  void SumNeighbours(Term term) {
    float* __restrict padded = padded_.data(), * __restrict sums = sums_.data();
#pragma omp simd
    for (int c = 0; c < channels_; ++c) padded[size_ / 2 + c] = term(c);
    if (size_ == 5) {
#pragma omp simd
      for (int c = 0; c < channels_; ++c)
        sums[c] = padded[c] + padded[c + 1] + padded[c + 2] + padded[c + 3] + padded[c + 4];
      return;
    }
    std::copy_n(padded, channels_, sums);
    for (int shift = 1; shift < size_; ++shift) {
      for (int c = 0; c < channels_; ++c) sums[c] += padded[c + shift];
    }
  }

  void Normaliser(const float* x) {
    SumNeighbours([x](int c) { return x[c] * x[c]; });
    if (beta_ == 0.75f) {
#pragma omp simd
      for (int c = 0; c < channels_; ++c) {
        const float s = k_ + alpha_ * sums_[c];
        power_[c] = 1 / std::sqrt(s * std::sqrt(s));
      }
    } else {
#pragma omp simd
      for (int c = 0; c < channels_; ++c) power_[c] = powf(k_ + alpha_ * sums_[c], -beta_);
    }
  }

  const int channels_, size_;
  const float k_, alpha_, beta_;
  vector<float> padded_, sums_, power_;
};

void Lrn::Forward_cpu(Blobs bottom, Blobs top) {
  const float* x = Data(bottom[0]).Read();
  float* y = Data(top[0]).Overwrite();
  ParallelRanges(num_ * height_ * width_, channels_ * size_, [=](int64_t begin, int64_t end) {
    Pixel pixel(*this);
    for (int64_t i = begin * channels_; i < end * channels_; i += channels_)
      pixel.Forward(x + i, y + i);
  });
}

void Lrn::Backward_cpu(Blobs top, Flags propagate_down, Blobs bottom) {
  if (!propagate_down[0]) return;
  RequireTrainable(bottom, top);
  const float *x = Data(bottom[0]).Read(), *dy = Diff(top[0]).Read();
  float* dx = Diff(bottom[0]).Overwrite();
  ParallelRanges(num_ * height_ * width_, channels_ * size_, [=](int64_t begin, int64_t end) {
    Pixel pixel(*this);
    for (int64_t i = begin * channels_; i < end * channels_; i += channels_)
      pixel.Backward(x + i, dy + i, dx + i);
  });
}

}  // namespace caffe::fast
