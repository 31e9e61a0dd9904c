// Direct convolution: puts Caffe's arrays into the types and layouts that cuDNN is fast on.
#include <cuda_bf16.h>

#include "engine/base/run.hpp"
#include "engine/gpu/cudnn.hpp"
#include "engine/gpu/folding.cuh"
#include "engine/gpu/launch.cuh"

namespace caffe::gpu {
namespace {

using cudnn::Pass;

struct Operands {  // Shared by all layers: they run one at a time.
  Buffer x, w, y;
};

template <typename T, int N>
struct alignas(N * sizeof(T)) Vector {
  T values[N];
};

// out[i] = max(in[i] + bias[i % channels], floor), N values at a time. `bias` may be null.
template <int N, typename From, typename To>
void Convert(const From* in, int count, To* out, const float* bias, unsigned channels,
             float floor) {
  Each(count / N, [=] __device__(int i) {
    const Vector<From, N> from = reinterpret_cast<const Vector<From, N>*>(in)[i];
    Vector<To, N> to;
    for (int k = 0; k < N; ++k) {
      const float value = float(from.values[k]) + (bias ? bias[i * N % channels + k] : 0);
      to.values[k] = To(value < floor ? floor : value);
    }
    reinterpret_cast<Vector<To, N>*>(out)[i] = to;
  });
}

template <typename From, typename To>
void Convert(const From* in, int count, int channels, To* out, const float* bias = nullptr,
             bool relu = false) {
  const float floor = relu ? 0 : -INFINITY;
  channels % 4 ? Convert<1>(in, count, out, bias, channels, floor)
               : Convert<4>(in, count, out, bias, channels, floor);
}

// Tensor cores need many channels, so a strided filter on an image's few is folded.
int FoldedStride(const ConvolutionShape& shape) {
  const auto &y = shape.y, &x = shape.x;
  const bool fits = y.stride == x.stride && y.dilation == 1 && x.dilation == 1 && shape.groups == 1;
  return fits && shape.channels <= 4 && std::min(y.kernel, x.kernel) > y.stride ? y.stride : 1;
}

// T is the type of cuDNN's arrays.
template <typename T>
class Cudnn : public fast::DirectConvolution {
 public:
  explicit Cudnn(const ConvolutionShape& shape)
      : precision_(Run::Get().precision),
        shape_(shape),
        folding_(shape, FoldedStride(shape)),
        folded_(shape) {
    if (folding_.stride == 1) return;
    folded_.channels = folding_.channels;
    for (ConvolutionShape::Axis* axis : {&folded_.y, &folded_.x}) {
      const int64_t kernel = DivideUp(axis->kernel, axis->stride);
      *axis = {axis->out + kernel - 1, axis->out, kernel, 1, 0, 1};
    }
  }

  Layout input_layout() const override { return folding_.layout(); }

  void SetWeights(const float* weights, bool relu) override {
    PackWeights(weights, folded_, folding_, &weights_);
    relu_ = relu;
  }

  void Forward(const float* x, const float* bias, float* y) override {
    T* result = ResultFor(y, outputs(), &Operands::y);
    cudnn::Convolve(Pass::kForward, folded_, precision_, Input(x), weights_.get<T>(), result);
    Convert(result, outputs(), shape_.outputs, y, bias, relu_);
  }

  void BackwardData(const float* weights, const float* dy, float* dx) override {
    T* result = ResultFor(dx, Inputs(shape_), &Operands::x);
    const T* packed = PackWeights(weights, shape_, {shape_, 1}, &PerDevice<Operands>().w);
    cudnn::Convolve(Pass::kBackwardData, shape_, precision_, result, packed, OutputGradient(dy));
    if (!kIsFloat) Convert(result, Inputs(shape_), shape_.channels, dx);
  }

  void AddWeightGradient(const float* x, const float* dy, float* dw) override {
    const T* result = PerDevice<Operands>().w.Hold<T>(folded_.weights());
    cudnn::Convolve(Pass::kBackwardWeights, folded_, precision_, Input(x), result,
                    OutputGradient(dy));
    const Taps taps{folding_, int(folded_.y.kernel), int(folded_.x.kernel)};
    Each(folded_.weights(), [=] __device__(int i) {
      if (const int index = taps.WeightAt(i); index >= 0) dw[index] += float(result[i]);
    });
  }

  // cuDNN's weights: outputs x height x width x channels.
  struct Taps {
    __device__ int WeightAt(int i) const {
      const int channels = folding.group_channels, tap = i / channels;
      return folding.WeightAt(tap / width / height, i % channels, tap / width % height,
                              tap % width);
    }
    Folding folding;
    int height, width;
  };

  static const T* PackWeights(const float* weights, const ConvolutionShape& shape, Folding folding,
                              Buffer* buffer) {
    T* out = buffer->Hold<T>(shape.weights());
    const Taps taps{folding, int(shape.y.kernel), int(shape.x.kernel)};
    Each(shape.weights(), [=] __device__(int i) {
      const int index = taps.WeightAt(i);
      out[i] = T(index < 0 ? 0 : weights[index]);
    });
    return out;
  }

  const T* Input(const float* x) const {
    if (folding_.stride == 1) return Operand(x, Inputs(shape_), shape_.channels, &Operands::x);
    T* out = PerDevice<Operands>().x.Hold<T>(Inputs(folded_));
    const Folding folding = folding_;
    const unsigned height = folded_.y.in, width = folded_.x.in, channels = folding.channels;
    Each(shape_.images * height * channels, [=] __device__(int i) {
      const unsigned row = i / channels, channel = i % channels;
      const Folding::Plane plane = folding.PlaneOf(x, row / height, channel);
      T* to = out + size_t(row) * width * channels + channel;
#pragma unroll 8
      for (int column = 0; column < width; ++column)
        to[column * channels] = T(plane(row % height, column));
    });
    return out;
  }

 private:
  static constexpr bool kIsFloat = std::is_same_v<T, float>;
  static int64_t Inputs(const ConvolutionShape& s) {
    return s.images * s.channels * s.y.in * s.x.in;
  }
  int outputs() const { return shape_.images * shape_.outputs * shape_.y.out * shape_.x.out; }

  static T* ResultFor(float* values, int count, Buffer Operands::* buffer) {
    return kIsFloat ? reinterpret_cast<T*>(values)
                    : (PerDevice<Operands>().*buffer).template Hold<T>(count);
  }
  static const T* Operand(const float* values, int count, int channels, Buffer Operands::* buffer) {
    T* operand = ResultFor(const_cast<float*>(values), count, buffer);
    if (!kIsFloat) Convert(values, count, channels, operand);
    return operand;
  }
  const T* OutputGradient(const float* dy) const {
    return Operand(dy, outputs(), shape_.outputs, &Operands::y);
  }

  const SolverParameter::Precision precision_;
  const ConvolutionShape shape_;
  const Folding folding_;
  ConvolutionShape folded_;
  Buffer weights_;
  bool relu_ = false;
};

}  // namespace

std::unique_ptr<fast::DirectConvolution> CreateCudnnConvolution(const ConvolutionShape& shape) {
  if (Run::Get().precision == SolverParameter::BFLOAT16)
    return std::make_unique<Cudnn<__nv_bfloat16>>(shape);
  return std::make_unique<Cudnn<float>>(shape);
}

}  // namespace caffe::gpu
