// Fast versions of Caffe's built-in layers, for float. Each derives from the stock layer, which
// keeps its set-up and the cases that are not worth a fast path.
#pragma once

#include "caffe/layer.hpp"
#include "engine/base/device.hpp"
#include "engine/fast/layout.hpp"

// Declares a layer's passes, in a class or a class template.
#define DECLARE_PASSES_ON(device)                          \
  void Forward_##device(Blobs bottom, Blobs top) override; \
  void Backward_##device(Blobs top, const vector<bool>& propagate_down, Blobs bottom) override
#ifdef CPU_ONLY
#define DECLARE_PASSES DECLARE_PASSES_ON(cpu)
#else
#define DECLARE_PASSES    \
  DECLARE_PASSES_ON(cpu); \
  DECLARE_PASSES_ON(gpu)
#endif

namespace caffe::fast {

using Blobs = const vector<Blob<float>*>&;
using Flags = const vector<bool>&;

// False when the environment has CAFFE_ENGINE=stock.
bool Enabled();

// Null where the stock layer should serve.
Layer<float>* CreateLayer(const LayerParameter& param);

// Marks a layer whose forward pass writes all of its tops anew and shares no memory with them or
// its bottoms. A NetPlan may free such blobs between passes.
class FastLayer {
 public:
  virtual ~FastLayer() = default;
};

// A layer that may be y = scale[channel] * x + shift[channel], as set by its blobs alone.
class ChannelAffine {
 public:
  virtual ~ChannelAffine() = default;
  virtual bool IsAffine() const = 0;
  // Follows the map (scale, shift) by this layer's, on the host.
  virtual void Compose(float* scale, float* shift) = 0;
};

// In-place layers that a layer applies to its own output, in place of their forward passes.
struct Epilogue {
  vector<Layer<float>*> affine;  // each a ChannelAffine
  bool relu = false;
};

class Fusing {
 public:
  virtual ~Fusing() = default;
  virtual bool FusesAffine() const = 0;
  virtual bool FusesRelu() const = 0;
  Epilogue epilogue;
};

// Keeps NaN, as the stock layer does.
CAFFE_HOST_DEVICE inline float Rectify(float x) { return x < 0 ? 0 : x; }

}  // namespace caffe::fast
