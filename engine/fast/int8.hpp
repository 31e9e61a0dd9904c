// Inner products and convolutions in 8-bit integers, through oneDNN, for inference.
//
// Each row of the input and of the weights has its own scale, so a row's result owes nothing to its
// batch, and no data is needed for calibration. Before rounding, both are turned by one Hadamard
// matrix. That leaves their product as it is, and spreads a transformer's few outlying channels
// over many (Ashkboos et al., 2024). Weights keep 7 bits: AVX2 without VNNI adds two products in 16
// bits, which then cannot overflow, and so every processor gets the same integers.
#pragma once

#include "caffe/blob.hpp"
#include "engine/fast/convolution_methods.hpp"

namespace caffe::fast {

class Int8Product {
 public:
  virtual ~Int8Product() = default;
  // What is done to each output of the product. Either array may be null.
  struct Finish {
    const float *gain, *bias;
    bool relu;
  };
  // Channels-last, without groups. A row is the patch of x that one output pixel sees.
  virtual void Convolve(const ConvolutionShape& shape, const float* x, const Blob<float>& weights,
                        Finish finish, float* y) = 0;
  // y (rows x outputs) = x (rows x inputs) times the transposed weights.
  void Multiply(int rows, const float* x, const Blob<float>& weights, Finish finish, float* y) {
    const ConvolutionShape::Axis point{1, 1, 1, 1, 0, 1};
    Convolve({rows, weights.count(1), weights.shape(0), 1, point, point}, x, weights, finish, y);
  }
};

std::unique_ptr<Int8Product> CreateInt8Product();

}  // namespace caffe::fast
