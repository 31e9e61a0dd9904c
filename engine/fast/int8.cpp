#include "engine/fast/int8.hpp"

#include <cmath>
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
int Order(int width) { return width % kLanes ? 1 : std::gcd(width / kLanes, 128); }

// Turns `row`, and rounds it to -largest..largest plus `zero`. Returns
// the size of a step, which is NaN if any value is.
template <typename Byte>
inline float Quantise(int width, const float* row, float* __restrict work, int largest, int zero,
                      Byte* __restrict out) {
  std::copy_n(row, width, work);
  typedef float Vector __attribute__((vector_size(kLanes * sizeof(float)), aligned(4)));
  Vector* vectors = reinterpret_cast<Vector*>(work);
  const int order = Order(width), apart = width / kLanes / order;
  for (int half = apart; half < apart * order; half *= 2) {
    for (int start = 0; start < apart * order; start += 2 * half) {
      for (int i = start; i < start + half; ++i) {
        const Vector a = vectors[i], b = vectors[i + half];
        vectors[i] = a + b, vectors[i + half] = a - b;
      }
    }
  }
  float peak = 1e-30, nan = 0;
#pragma omp simd reduction(max : peak) reduction(+ : nan)
  for (int i = 0; i < width; ++i) peak = std::max(peak, std::abs(work[i])), nan += 0 * work[i];
  const float steps = largest / peak;
  // The sum is positive, so truncation rounds it.
  for (int i = 0; nan == 0 && i < width; ++i) out[i] = int(work[i] * steps + 128.5f) - 128 + zero;
  return nan + 1 / steps;
}

class Product : public Int8Product {
 public:
  void Multiply(int rows, const float* x, const Blob<float>& weights, const float* bias,
                float* y) override;

 private:
  void Prepare(int rows, const Blob<float>& weights);

  int rows_ = 0, inputs_ = 0, outputs_ = 0;
  uint64_t version_ = 0;
  dnnl::convolution_forward::primitive_desc description_;
  dnnl::convolution_forward product_;
  dnnl::memory packed_;
  vector<float> scales_, offsets_;  // for each output
};

void Product::Prepare(int rows, const Blob<float>& weights) {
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
      scales_[row] = Quantise(k, w + row * k, work.data(), 63, 0, out) / Order(k);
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

void Product::Multiply(int rows, const float* x, const Blob<float>& weights, const float* bias,
                       float* y) {
  if (rows != rows_ || weights.data()->version() != version_) Prepare(rows, weights);
  const int64_t n = outputs_, k = inputs_;
  thread_local Buffer<uint8_t> byte_buffer;
  thread_local Buffer<float> step_buffer;
  uint8_t* bytes = byte_buffer.Hold(rows * k);
  float* steps = step_buffer.Hold(rows);
  ParallelRanges(rows, 4 * k, [=](int64_t begin, int64_t end) {
    std::vector<float> work(k);
    for (int64_t row = begin; row < end; ++row)
      steps[row] = Quantise(k, x + row * k, work.data(), 127, kZero, bytes + row * k);
  });
  onednn::Execute(product_, {{DNNL_ARG_SRC, onednn::Wrap(description_.src_desc(), bytes)},
                             {DNNL_ARG_WEIGHTS, packed_},
                             {DNNL_ARG_DST, onednn::Wrap(description_.dst_desc(), y)}});
  ParallelFor(rows, n, [=, scales = scales_.data(), offsets = offsets_.data()](int64_t row) {
    float* __restrict out = y + row * n;
    const float step = steps[row];
    for (int64_t i = 0; i < n; ++i)
      out[i] = (out[i] - offsets[i]) * scales[i] * step + (bias ? bias[i] : 0);
  });
}

}  // namespace

std::unique_ptr<Int8Product> CreateInt8Product() { return std::make_unique<Product>(); }

}  // namespace caffe::fast
