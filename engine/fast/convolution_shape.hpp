// The sizes of a two-dimensional convolution.
#pragma once

#include <cstdint>
#include <cstring>

namespace caffe::fast {

struct ConvolutionShape {
  struct Axis {
    int64_t in, out, kernel, stride, pad, dilation;
  };
  int64_t images, channels, outputs, groups;
  Axis y, x;

  int64_t weights() const { return outputs * (channels / groups) * y.kernel * x.kernel; }
  bool operator==(const ConvolutionShape& other) const {
    return !memcmp(this, &other, sizeof other);
  }
};

}  // namespace caffe::fast
