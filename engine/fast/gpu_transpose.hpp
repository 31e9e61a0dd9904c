// Changes of layout on the GPU.
#pragma once

#include <cstdint>

namespace caffe::gpu {

// Transposes each of `images` matrices. `in` and `out` may be the same.
void TransposeImages(const float* in, int images, int rows, int columns, float* out);

}  // namespace caffe::gpu
