// Any two-dimensional convolution, through oneDNN. Images are channels-last; weights are Caffe's.
// An object serves the precision in force when it was made.
#pragma once

#include <dnnl.hpp>

#include "engine/fast/convolution_shape.hpp"

namespace caffe::fast {

class DirectConvolution {
 public:
  explicit DirectConvolution(const ConvolutionShape& shape);

  // Forward uses these weights, and `relu`, until they are set again.
  void SetWeights(const float* weights, bool relu);
  void Forward(const float* x, const float* bias, float* y);
  void BackwardData(const float* weights, const float* dy, float* dx);
  void AddWeightGradient(const float* x, const float* dy, float* dw);

 private:
  // An array as Caffe holds it, and as primitives take it for an operand.
  struct Array {
    dnnl::memory::desc stored, operand;
  };
  dnnl::convolution_forward::primitive_desc DescribeForward(bool relu) const;

  Array input_, output_, weights_;
  dnnl::memory::desc bias_;
  dnnl::memory::dims strides_, gaps_, padding_;
  bool relu_ = false;
  dnnl::convolution_forward forward_;
  dnnl::memory packed_weights_;
};

}  // namespace caffe::fast
