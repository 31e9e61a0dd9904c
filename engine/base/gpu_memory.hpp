// Memory on the GPU, and copies to it that do not wait for earlier work.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

struct CUevent_st;

namespace caffe::gpu {

void* Allocate(size_t size);

// Queues the copy if it is small. Either way `host` may change as soon as this returns.
void Upload(const void* host, size_t size, void* device);

// Working memory that grows on demand and is never cleared.
class Buffer {
 public:
  // Growing loses the contents.
  template <typename T>
  T* Hold(size_t count) {
    return static_cast<T*>(HoldBytes(count * sizeof(T)));
  }
  // Counts the times that any buffer has moved.
  static uint64_t moves();
  template <typename T>
  T* get() const {
    return static_cast<T*>(values_.get());
  }

 private:
  void* HoldBytes(size_t size);
  std::shared_ptr<void> values_;
  size_t capacity_ = 0;
  int device_ = -1;
};

// Page-locked host buffers that take turns, so that the host can fill one while the GPU reads
// others.
class Staging {
 public:
  explicit Staging(int slots) : slots_(slots) {}
  // Waits only if the GPU has yet to finish with this slot's last turn.
  char* Next(size_t size);
  int slot() const { return slot_; }
  // Call once the work that reads the buffer is queued.
  void Done();

 private:
  struct Slot {
    std::shared_ptr<void> host;
    size_t capacity = 0;
    std::shared_ptr<CUevent_st> done;
  };
  std::vector<Slot> slots_;
  int slot_ = 0;
};

}  // namespace caffe::gpu
