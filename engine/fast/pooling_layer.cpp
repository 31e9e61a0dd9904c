#include "engine/fast/pooling_layer.hpp"

#include <cfloat>

#include "engine/core/parallel_for.hpp"
#include "engine/fast/layout.hpp"

namespace caffe::fast {
namespace {

// body(first channel, count) over blocks whose size the compiler knows, so they stay in registers.
template <typename Body>
void InChannelBlocks(int channels, Body body) {
  int first = 0;
  for (; first + 32 <= channels; first += 32) body(first, std::integral_constant<int, 32>());
  for (; first + 8 <= channels; first += 8) body(first, std::integral_constant<int, 8>());
  for (; first < channels; ++first) body(first, std::integral_constant<int, 1>());
}

}  // namespace

struct Pooling::Window {
  // visit(the pixel's index in its image), in the stock layer's order.
  template <typename Visit>
  void ForEachPixel(Visit visit) const {
    for (int y = top; y < bottom; ++y) {
      for (int x = left; x < right; ++x) visit(y * width + x);
    }
  }
  int top, bottom, left, right, width;
  float area;  // Caffe's divisor counts the padding, but not what hangs over it.
};

Pooling::Window Pooling::WindowAt(int row, int column) const {
  const int top = row * stride_h_ - pad_h_, left = column * stride_w_ - pad_w_;
  const int bottom = std::min(top + kernel_h_, height_ + pad_h_);
  const int right = std::min(left + kernel_w_, width_ + pad_w_);
  return {std::max(top, 0),
          std::min(bottom, height_),
          std::max(left, 0),
          std::min(right, width_),
          width_,
          float((bottom - top) * (right - left))};
}

void Pooling::Forward_cpu(Blobs bottom, Blobs top) {
  const float* x = Data(bottom[0]).Read();
  float* y = Data(top[0]).Overwrite();
  const int64_t channels = channels_, image_size = bottom[0]->count(1),
                row_size = pooled_width_ * channels;
  const bool max = is_max();
  ParallelFor(top[0]->num() * pooled_height_, row_size * kernel_h_ * kernel_w_, [=](int64_t row) {
    const float* image = x + row / pooled_height_ * image_size;
    const int image_row = row % pooled_height_;
    for (int column = 0; column < pooled_width_; ++column) {
      const Window window = WindowAt(image_row, column);
      InChannelBlocks(channels, [&](int first, auto count) {
        float result[count];
        std::fill_n(result, int(count), max ? -FLT_MAX : 0);
        window.ForEachPixel([&](int pixel) {
          const float* in = image + pixel * channels + first;
          if (max) {
#pragma omp simd
            for (int c = 0; c < count; ++c) result[c] = in[c] > result[c] ? in[c] : result[c];
          } else {
#pragma omp simd
            for (int c = 0; c < count; ++c) result[c] += in[c] / window.area;
          }
        });
        std::copy_n(result, int(count), y + row * row_size + column * channels + first);
      });
    }
  });
}

void Pooling::Backward_cpu(Blobs top, Flags propagate_down, Blobs bottom) {
  if (!propagate_down[0]) return;
  const bool max = is_max();
  const float *x = Data(bottom[0]).Read(), *dy = Diff(top[0]).Read();
  float* dx = Diff(bottom[0]).Overwrite();
  const int64_t channels = channels_, image_size = bottom[0]->count(1),
                pooled_size = top[0]->count(1);
  ParallelFor(top[0]->num(), image_size, [=](int64_t n) {
    const float *image = x + n * image_size, *gradient = dy + n * pooled_size;
    float* out = dx + n * image_size;
    std::fill_n(out, image_size, 0);
    for (int row = 0; row < pooled_height_; ++row) {
      for (int column = 0; column < pooled_width_; ++column, gradient += channels) {
        const Window window = WindowAt(row, column);
        InChannelBlocks(channels, [&](int first, auto count) {
          if (!max) {
            return window.ForEachPixel([&](int pixel) {
              float* to = out + pixel * channels + first;
#pragma omp simd
              for (int c = 0; c < count; ++c) to[c] += gradient[first + c] / window.area;
            });
          }
          float largest[count];
          int where[count];
          std::fill_n(largest, int(count), -FLT_MAX);
          std::fill_n(where, int(count), -1);
          window.ForEachPixel([&](int pixel) {
            const float* in = image + pixel * channels + first;
#pragma omp simd
            for (int c = 0; c < count; ++c) {
              const float value = in[c], before = largest[c];
              where[c] += (value > before) * (pixel - where[c]);
              largest[c] = value > before ? value : before;
            }
          });
          for (int c = 0; c < count; ++c) {
            if (where[c] >= 0) out[where[c] * channels + first + c] += gradient[first + c];
          }
        });
      }
    }
  });
}

}  // namespace caffe::fast
