// Convolution with a third to a sixth of the multiplications, by Winograd's minimal filtering.
// Tiles of the input are transformed, multiplied by transformed weights in one matrix product per
// tile position and group, and transformed back.
//
// A stride s is first folded into the channels: CaffeNet's 11 x 11 filter at stride 4 on 3 channels
// is a 3 x 3 filter at stride 1 on 48.
#pragma once

#include <memory>

#include "engine/fast/convolution_shape.hpp"
#include "engine/fast/layout.hpp"

namespace caffe::fast {

class Winograd {
 public:
  // Null unless this method applies, and should beat direct convolution. `trained` counts the cost
  // of transforming the weights at every pass.
  static std::unique_ptr<Winograd> Create(const ConvolutionShape& shape, bool trained);
  // The convolution that maps the top's diff to the bottom's; its weights are set `flipped`.
  static std::unique_ptr<Winograd> CreateBackward(const ConvolutionShape& shape);

  virtual ~Winograd() = default;
  // The layout in which x is read. Everything else is channels-last; weights are Caffe's.
  virtual Layout input_layout() const = 0;
  virtual void SetWeights(const float* weights, bool flipped = false) = 0;
  // `bias` may be null.
  virtual void Forward(const float* x, const float* bias, bool relu, float* y) = 0;
  virtual void AddWeightGradient(const float* x, const float* dy, float* dw) = 0;
};

}  // namespace caffe::fast
