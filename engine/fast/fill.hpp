// Random weights for large layers, drawn on all cores. False leaves the work to upstream's code.
#pragma once

namespace caffe::fast {

template <typename Dtype>
bool FillUniform(int count, Dtype low, Dtype high, Dtype* out);

template <typename Dtype>
bool FillGaussian(int count, Dtype mean, Dtype deviation, Dtype* out);

}  // namespace caffe::fast
