#include "engine/fast/fill.hpp"

#include "engine/base/parallel_for.hpp"
#include "engine/base/random.hpp"
#include "engine/base/vector_math.hpp"
#include "engine/fast/fast_layer.hpp"

namespace caffe::fast {
namespace {

constexpr int kLargeFill = 1 << 16;

// In (0, 1).
inline float Uniform(uint64_t key, uint32_t index) {
  return (int(Draw32(key, index) >> 9) + 0.5f) * 0x1p-23f;
}

}  // namespace

template <typename Dtype>
bool FillUniform(int count, Dtype low, Dtype high, Dtype* out) {
  if (count < kLargeFill || !Enabled()) return false;
  const uint64_t key = RandomKey();
  ParallelMap(count, [=](int64_t i) { out[i] = low + (high - low) * Uniform(key, i); });
  return true;
}

// The Box-Muller transform.
template <typename Dtype>
bool FillGaussian(int count, Dtype mean, Dtype deviation, Dtype* out) {
  if (count < kLargeFill || !Enabled()) return false;
  const uint64_t radii = RandomKey(), angles = RandomKey();
  ParallelMap(count, [=](int64_t i) {
    const float radius = std::sqrt(-2 * logf(Uniform(radii, i)));
    out[i] = mean + deviation * radius * cosf(float(M_PI) * Uniform(angles, i));
  });
  return true;
}

template bool FillUniform(int, float, float, float*);
template bool FillUniform(int, double, double, double*);
template bool FillGaussian(int, float, float, float*);
template bool FillGaussian(int, double, double, double*);

}  // namespace caffe::fast
