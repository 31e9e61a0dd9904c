// Aligned working memory that grows on demand and is never cleared.
#pragma once

#include <cstdlib>
#include <memory>

#include "engine/base/errors.hpp"
#include "engine/base/memory.hpp"

namespace caffe::fast {

template <typename T>
class Buffer {
 public:
  // Growing loses the contents.
  T* Hold(size_t count) {
    if (count > capacity_) {
      values_.reset();
      values_.reset(static_cast<T*>(AllocateHost(count * sizeof(T))));
      capacity_ = values_ ? count : 0;
      REQUIRE(values_) << "Out of memory: " << count * sizeof(T) << " more bytes were needed.";
    }
    return get();
  }
  T* get() const { return values_.get(); }

 private:
  std::unique_ptr<T, decltype(&FreeHost)> values_{nullptr, FreeHost};
  size_t capacity_ = 0;
};

}  // namespace caffe::fast
