#include "engine/fast/pooling_layer.hpp"

#include <cfloat>

#include "engine/base/parallel_for.hpp"
#include "engine/fast/buffer.hpp"
#include "engine/fast/layout.hpp"
#include "engine/fast/transpose.hpp"

namespace caffe::fast {
namespace {

constexpr int kBundle = 8;

// body(first channel, count) over blocks whose size the compiler knows, so they stay in registers.
template <typename Body>
void InChannelBlocks(int channels, Body body) {
  int first = 0;
  for (; first + 32 <= channels; first += 32) body(first, std::integral_constant<int, 32>());
  for (; first + 8 <= channels; first += 8) body(first, std::integral_constant<int, 8>());
  for (; first < channels; ++first) body(first, std::integral_constant<int, 1>());
}

}  // namespace

inline void Pooling::PoolRow(const float* image, int64_t channels, int row, float* out) const {
  const bool max = is_max();
  for (int column = 0; column < pooled_width_; ++column, out += channels) {
    const PoolingWindow window = shape().At(row, column);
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
      std::copy_n(result, int(count), out + first);
    });
  }
}

inline void Pooling::UnpoolImage(const float* image, const float* gradient, int64_t channels,
                                 float* out) const {
  const bool max = is_max();
  std::fill_n(out, height_ * width_ * channels, 0);
  for (int row = 0; row < pooled_height_; ++row) {
    for (int column = 0; column < pooled_width_; ++column, gradient += channels) {
      const PoolingWindow window = shape().At(row, column);
      InChannelBlocks(channels, [&](int first, auto count) {
        float largest[count], share[count];
        std::fill_n(largest, int(count), -FLT_MAX);
        std::copy_n(gradient + first, int(count), share);
        window.ForEachPixel([&](int pixel) {
          const float* in = image + pixel * channels + first;
          float* to = out + pixel * channels + first;
          if (max) {
#pragma omp simd
            for (int c = 0; c < count; ++c) largest[c] = in[c] > largest[c] ? in[c] : largest[c];
          } else {
#pragma omp simd
            for (int c = 0; c < count; ++c) to[c] += share[c] / window.area;
          }
        });
        if (!max) return;
        window.ForEachPixel([&](int pixel) {  // The first maximum takes it all.
          const float* in = image + pixel * channels + first;
          float* to = out + pixel * channels + first;
#pragma omp simd
          for (int c = 0; c < count; ++c) {
            const float offered = share[c], taken = in[c] == largest[c] ? offered : 0;
            to[c] += taken;
            share[c] = offered - taken;
          }
        });
      });
    }
  }
}

// Too few channels to fill a vector: a bundle of plain planes, transposed, stands in for an image.
// body(first plane, planes, room for two such images and one pooled)
template <typename Body>
void Pooling::InBundles(int64_t planes, Body body) const {
  const int64_t area = height_ * width_;
  ParallelFor((planes + kBundle - 1) / kBundle, kBundle * area, [=](int64_t bundle) {
    thread_local Buffer<float> room;
    body(bundle * kBundle, std::min<int64_t>(kBundle, planes - bundle * kBundle),
         room.Hold(kBundle * (2 * area + pooled_height_ * pooled_width_)));
  });
}

void Pooling::Forward_cpu(Blobs bottom, Blobs top) {
  const Layout layout = channels_ < kBundle ? Layout::kPlain : Layout::kChannelsLast;
  const float* x = Data(bottom[0]).Read(layout);
  float* y = Data(top[0]).Overwrite(layout);
  const int64_t area = height_ * width_, pooled_area = top[0]->count(2),
                row_size = pooled_width_ * channels_;
  if (layout == Layout::kChannelsLast) {
    return ParallelFor(top[0]->num() * pooled_height_, row_size * kernel_h_ * kernel_w_,
                       [=](int64_t row) {
                         PoolRow(x + row / pooled_height_ * area * channels_, channels_,
                                 row % pooled_height_, y + row * row_size);
                       });
  }
  InBundles(top[0]->count(0, 2), [=](int64_t first, int64_t planes, float* image) {
    float* pooled = image + planes * area;
    Transpose(x + first * area, area, planes, area, image, planes);
    for (int row = 0; row < pooled_height_; ++row)
      PoolRow(image, planes, row, pooled + row * pooled_width_ * planes);
    Transpose(pooled, planes, pooled_area, planes, y + first * pooled_area, pooled_area);
  });
}

void Pooling::Backward_cpu(Blobs top, Flags propagate_down, Blobs bottom) {
  if (!propagate_down[0]) return;
  const Layout layout = channels_ < kBundle ? Layout::kPlain : Layout::kChannelsLast;
  const float *x = Data(bottom[0]).Read(layout), *dy = Diff(top[0]).Read(layout);
  float* dx = Diff(bottom[0]).Overwrite(layout);
  const int64_t area = height_ * width_, pooled_area = top[0]->count(2);
  if (layout == Layout::kChannelsLast) {
    return ParallelFor(top[0]->num(), area * channels_, [=](int64_t n) {
      UnpoolImage(x + n * area * channels_, dy + n * pooled_area * channels_, channels_,
                  dx + n * area * channels_);
    });
  }
  InBundles(top[0]->count(0, 2), [=](int64_t first, int64_t planes, float* image) {
    float *out = image + planes * area, *gradient = out + planes * area;
    Transpose(x + first * area, area, planes, area, image, planes);
    Transpose(dy + first * pooled_area, pooled_area, planes, pooled_area, gradient, planes);
    UnpoolImage(image, gradient, planes, out);
    Transpose(out, planes, area, planes, dx + first * area, area);
  });
}

}  // namespace caffe::fast
