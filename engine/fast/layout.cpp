#include "engine/fast/layout.hpp"

#include <boost/make_shared.hpp>
#include <cstring>

#include "engine/base/device.hpp"
#include "engine/base/parallel_for.hpp"
#include "engine/fast/buffer.hpp"
#include "engine/fast/gpu_transpose.hpp"
#include "engine/fast/transpose.hpp"

namespace caffe::fast {
namespace {

// `in` and `out` may be the same.
void TransposeImages(bool on_gpu, const float* in, int images, int64_t rows, int64_t columns,
                     float* out) {
  if constexpr (kHasCuda) {
    if (on_gpu) return gpu::TransposeImages(in, images, rows, columns, out);
  }
  const int64_t size = rows * columns;
  ParallelRanges(images, size, [=](int64_t begin, int64_t end) {
    thread_local Buffer<float> copy;
    for (int64_t i = begin; i < end; ++i) {
      const float* image = in + i * size;
      if (in == out)
        image = static_cast<float*>(memcpy(copy.Hold(size), image, size * sizeof(float)));
      Transpose(image, columns, rows, columns, out + i * size, rows);
    }
  });
}

struct ChannelsLast : Deferred {
  ChannelsLast(bool on_gpu, int images, int channels, int pixels)
      : Deferred(on_gpu), images(images), channels(channels), pixels(pixels) {}
  void Settle(void* storage) const override {
    float* values = static_cast<float*>(storage);
    TransposeImages(on_gpu, values, images, pixels, channels, values);
  }
  int images, channels, pixels;
};

}  // namespace

Values::Values(const Blob<float>& blob, SyncedMemory* memory, bool on_gpu)
    : memory_(memory),
      on_gpu_(on_gpu),
      images_(blob.num_axes() > 2 ? blob.shape(0) : 0),
      channels_(images_ ? blob.shape(1) : 0),
      pixels_(images_ ? blob.count(2) : 0) {}

Layout Values::layout() const {
  // A blob that shares this memory under another shape may have set the layout.
  const auto* state = dynamic_cast<const ChannelsLast*>(memory_->deferred());
  return state && state->on_gpu == on_gpu_ && state->images == images_ &&
                 state->channels == channels_ && state->pixels == pixels_
             ? Layout::kChannelsLast
             : Layout::kPlain;
}

const float* Values::plain() const {
  return static_cast<const float*>(on_gpu_ ? memory_->gpu_data() : memory_->cpu_data());
}

float* Values::storage() const {
  return static_cast<float*>(on_gpu_ ? memory_->gpu_buffer() : memory_->host_buffer());
}

const float* Values::Read(Layout wanted) const {
  if (wanted == Layout::kPlain || same_either_way()) return plain();
  if (layout() == wanted) return storage();
  const float* before = plain();
  float* converted = Overwrite(wanted);
  TransposeImages(on_gpu_, before, images_, channels_, pixels_, converted);
  return converted;
}

float* Values::Overwrite(Layout wanted) const {
  if (wanted == Layout::kPlain || same_either_way()) {
    memory_->Defer(nullptr);
  } else {
    memory_->Defer(boost::make_shared<ChannelsLast>(on_gpu_, images_, channels_, pixels_));
  }
  return storage();
}

}  // namespace caffe::fast
