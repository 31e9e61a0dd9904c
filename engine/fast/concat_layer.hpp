// Concat, without leaving the channels-last layout when it joins images or channels.
#pragma once

#include "caffe/layers/concat_layer.hpp"
#include "engine/fast/arrays.hpp"
#include "engine/fast/fast_layer.hpp"
#include "engine/fast/layout.hpp"

namespace caffe::fast {

class Concat : public ConcatLayer<float>, public FastLayer {
 public:
  using ConcatLayer::ConcatLayer;
  static bool Serves(const LayerParameter& param) { return param.bottom_size() > 1; }

 protected:
  void Forward_cpu(Blobs bottom, Blobs top) override {
    const Layout layout = Choose(Data(bottom[0]));
    float* whole = Data(top[0]).Overwrite(layout);
    const int rows = Rows(*top[0], layout);
    for (const Blob<float>* part : bottom) {
      const int width = part->count() / rows;
      CopyRows(Data(part).Read(layout), width, rows, width, whole, top[0]->count() / rows);
      whole += width;
    }
  }

  void Backward_cpu(Blobs top, Flags propagate_down, Blobs bottom) override {
    if (std::count(propagate_down.begin(), propagate_down.end(), true) == 0) return;
    const Layout layout = Choose(Diff(top[0]));
    const float* whole = Diff(top[0]).Read(layout);
    const int rows = Rows(*top[0], layout);
    for (size_t i = 0; i < bottom.size(); ++i) {
      const int width = bottom[i]->count() / rows;
      if (propagate_down[i]) {
        CopyRows(whole, top[0]->count() / rows, rows, width, Diff(bottom[i]).Overwrite(layout),
                 width);
      }
      whole += width;
    }
  }

 private:
  Layout Choose(const Values& values) const {
    return concat_axis_ <= 1 ? values.layout() : Layout::kPlain;
  }

  // Seen as matrices of this many rows, the bottoms stand side by side in the top.
  int Rows(const Blob<float>& top, Layout layout) const {
    const bool by_pixel = concat_axis_ == 1 && layout == Layout::kChannelsLast;
    return std::max(1, num_concats_ * (by_pixel ? top.count(2) : 1));
  }

  static void CopyRows(const float* in, int in_stride, int rows, int width, float* out,
                       int out_stride) {
    if (rows == 1) return Copy(in, width, out);
    ParallelFor(rows, width, [=](int64_t row) {
      std::copy_n(in + row * in_stride, width, out + row * out_stride);
    });
  }
};

}  // namespace caffe::fast
