#include "engine/fast/int8.hpp"

#include <cmath>
#include <cstring>
#include <numeric>

#include "engine/base/parallel_for.hpp"
#include "engine/fast/buffer.hpp"
#include "engine/fast/onednn.hpp"

namespace caffe::fast {
namespace {

using Type = dnnl::memory::data_type;
using Tag = dnnl::memory::format_tag;

constexpr int kLanes = 8, kZero = 128;

// How many vectors of a row are mixed: a power of two that divides them.
int Order(int width) { return width % kLanes ? 1 : std::gcd(width / kLanes, 32); }

// Turns the row in `work`, and rounds it to -largest..largest plus `zero`. Returns the size of a
// step, which is NaN if any value is.
template <typename Byte>
inline float Quantise(int width, float* __restrict work, int largest, int zero,
                      Byte* __restrict out) {
  typedef float Vector __attribute__((vector_size(kLanes * sizeof(float)), aligned(4)));
  Vector* vectors = reinterpret_cast<Vector*>(work);
  const int order = Order(width), apart = width / kLanes / order;
  const int count = apart * order;
  int half = apart;
  for (; half && 4 * half <= count; half *= 4) {  // two steps of the transform at once
    for (int start = 0; start < count; start += 4 * half) {
      for (Vector *v = vectors + start, *end = v + half; v < end; ++v) {
        const Vector a = v[0] + v[half], b = v[0] - v[half];
        const Vector c = v[2 * half] + v[3 * half], d = v[2 * half] - v[3 * half];
        v[0] = a + c, v[half] = b + d, v[2 * half] = a - c, v[3 * half] = b - d;
      }
    }
  }
  for (int i = 0; half < count && i < half; ++i) {
    const Vector a = vectors[i], b = vectors[i + half];
    vectors[i] = a + b, vectors[i + half] = a - b;
  }
  // Without their signs, floats sort as integers do, with NaN last.
  int32_t bits = 1 << 26;
  for (int i = 0; i < width; ++i) {
    int32_t each;
    memcpy(&each, work + i, sizeof(each));
    bits = std::max(bits, each & INT32_MAX);
  }
  float peak;
  memcpy(&peak, &bits, sizeof(peak));
  if (!std::isfinite(peak)) return std::fill_n(out, width, 0), NAN;
  const float steps = largest / peak;
  // The sum is positive, so truncation rounds it.
  for (int i = 0; i < width; ++i) out[i] = int(work[i] * steps + 128.5f) - 128 + zero;
  return 1 / steps;
}

// The patch of output pixel `row`: kernel rows x kernel columns x channels.
inline void Gather(const ConvolutionShape& s, const float* x, int64_t row, float* patch) {
  const int64_t image = row / s.x.out / s.y.out;
  const int64_t top = row / s.x.out % s.y.out * s.y.stride - s.y.pad;
  const int64_t left = row % s.x.out * s.x.stride - s.x.pad;
  for (int64_t i = 0; i < s.y.kernel; ++i) {
    for (int64_t j = 0; j < s.x.kernel; ++j, patch += s.channels) {
      const int64_t down = top + i * s.y.dilation, across = left + j * s.x.dilation;
      if (down < 0 || down >= s.y.in || across < 0 || across >= s.x.in) {
        std::fill_n(patch, s.channels, 0);
      } else {
        std::copy_n(x + ((image * s.y.in + down) * s.x.in + across) * s.channels, s.channels,
                    patch);
      }
    }
  }
}

class Product : public Int8Product {
 public:
  void Convolve(const ConvolutionShape& shape, const float* x, const Blob<float>& weights,
                Finish finish, float* y) override;

 private:
  void Prepare(int rows, int channels, const Blob<float>& weights);

  int rows_ = 0, inputs_ = 0, outputs_ = 0;
  uint64_t version_ = 0;
  dnnl::convolution_forward::primitive_desc description_;
  dnnl::convolution_forward product_;
  dnnl::memory packed_;
  vector<float> scales_, offsets_;  // for each output
};

void Product::Prepare(int rows, int channels, const Blob<float>& weights) {
  rows_ = rows, outputs_ = weights.shape(0), inputs_ = weights.count(1);
  const int64_t n = outputs_, k = inputs_;
  const float* w = weights.cpu_data();
  version_ = weights.data()->version();

  std::vector<int8_t> rounded(n * k);
  scales_.resize(n), offsets_.resize(n);
  ParallelRanges(n, k, [&](int64_t begin, int64_t end) {
    std::vector<float> work(k);
    for (int64_t row = begin; row < end; ++row) {
      int8_t* out = &rounded[row * k];
      const int64_t area = k / channels;
      for (int64_t i = 0; i < area; ++i) {
        for (int64_t c = 0; c < channels; ++c) work[i * channels + c] = w[row * k + c * area + i];
      }
      scales_[row] = Quantise(k, work.data(), 63, 0, out) / Order(k);
      offsets_[row] = kZero * std::accumulate(out, out + k, 0);
    }
  });

  // As a 1 x 1 convolution, since oneDNN keeps those weights packed on every instruction set.
  description_ = {onednn::Engine(),
                  dnnl::prop_kind::forward_inference,
                  dnnl::algorithm::convolution_direct,
                  {{1, k, 1, rows}, Type::u8, Tag::nhwc},
                  {{n, k, 1, 1}, Type::s8, Tag::any},
                  {{1, n, 1, rows}, Type::f32, Tag::nhwc},
                  {1, 1},
                  {0, 0},
                  {0, 0}};
  product_ = description_;
  packed_ = {description_.weights_desc(), onednn::Engine()};
  onednn::Convert(onednn::Wrap({{n, k, 1, 1}, Type::s8, Tag::oihw}, rounded.data()), packed_);
}

void Product::Convolve(const ConvolutionShape& shape, const float* x, const Blob<float>& weights,
                       Finish finish, float* y) {
  const int rows = shape.images * shape.y.out * shape.x.out;
  if (rows != rows_ || weights.data()->version() != version_)
    Prepare(rows, shape.channels, weights);
  const int64_t n = outputs_, k = inputs_;
  thread_local Buffer<uint8_t> byte_buffer;
  thread_local Buffer<float> step_buffer;
  uint8_t* bytes = byte_buffer.Hold(rows * k);
  float* steps = step_buffer.Hold(rows);
  ParallelRanges(rows, 4 * k, [=](int64_t begin, int64_t end) {
    std::vector<float> work(k);
    for (int64_t row = begin; row < end; ++row) {
      Gather(shape, x, row, work.data());
      steps[row] = Quantise(k, work.data(), 127, kZero, bytes + row * k);
    }
  });
  onednn::Execute(product_, {{DNNL_ARG_SRC, onednn::Wrap(description_.src_desc(), bytes)},
                             {DNNL_ARG_WEIGHTS, packed_},
                             {DNNL_ARG_DST, onednn::Wrap(description_.dst_desc(), y)}});
  vector<float> scales = scales_, shifts(n);
  for (int64_t i = 0; finish.gain && i < n; ++i) scales[i] *= finish.gain[i];
  if (finish.bias) std::copy_n(finish.bias, n, shifts.data());
  const float *scale = scales.data(), *shift = shifts.data(), *offset = offsets_.data();
  const float floor = finish.relu ? 0 : -INFINITY;
  ParallelFor(rows, n, [=](int64_t row) {
    float* __restrict out = y + row * n;
    const float step = steps[row];
    for (int64_t i = 0; i < n; ++i) {
      const float value = (out[i] - offset[i]) * scale[i] * step + shift[i];
      out[i] = value < floor ? floor : value;
    }
  });
}

}  // namespace

std::unique_ptr<Int8Product> CreateInt8Product() { return std::make_unique<Product>(); }

}  // namespace caffe::fast
