#include "engine/fast/layout.hpp"

#include <boost/make_shared.hpp>
#include <cstring>

#include "engine/core/parallel_for.hpp"
#include "engine/fast/buffer.hpp"
#include "engine/fast/transpose.hpp"

namespace caffe::fast {
namespace {

// `in` and `out` may be the same.
void TransposeImages(const float* in, int images, int64_t rows, int64_t columns, float* out) {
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
  ChannelsLast(int images, int channels, int pixels)
      : images(images), channels(channels), pixels(pixels) {}
  void Settle(void* host) const override {
    TransposeImages(static_cast<float*>(host), images, pixels, channels, static_cast<float*>(host));
  }
  int images, channels, pixels;
};

}  // namespace

Values::Values(const Blob<float>& blob, SyncedMemory* memory)
    : memory_(memory),
      images_(blob.num_axes() > 2 ? blob.shape(0) : 0),
      channels_(images_ ? blob.shape(1) : 0),
      pixels_(images_ ? blob.count(2) : 0) {}

Layout Values::layout() const {
  // A blob that shares this memory under another shape may have set the layout.
  const auto* state = dynamic_cast<const ChannelsLast*>(memory_->deferred());
  return state && state->images == images_ && state->channels == channels_ &&
                 state->pixels == pixels_
             ? Layout::kChannelsLast
             : Layout::kPlain;
}

const float* Values::Read(Layout wanted) const {
  if (wanted == Layout::kPlain || same_either_way()) {
    return static_cast<const float*>(memory_->cpu_data());
  }
  if (layout() == wanted) return static_cast<float*>(memory_->host_buffer());
  const auto* plain = static_cast<const float*>(memory_->cpu_data());
  float* converted = Overwrite(wanted);
  TransposeImages(plain, images_, channels_, pixels_, converted);
  return converted;
}

float* Values::Overwrite(Layout wanted) const {
  if (wanted == Layout::kPlain || same_either_way()) {
    memory_->Defer(nullptr);
  } else {
    memory_->Defer(boost::make_shared<ChannelsLast>(images_, channels_, pixels_));
  }
  return static_cast<float*>(memory_->host_buffer());
}

}  // namespace caffe::fast
