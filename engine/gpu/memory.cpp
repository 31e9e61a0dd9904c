#include <atomic>
#include <cstring>

#include "engine/base/gpu_memory.hpp"
#include "engine/gpu/runtime.hpp"

namespace caffe::gpu {

void* Allocate(size_t size) {
  void* device = nullptr;
  const cudaError_t status = cudaMalloc(&device, size);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();  // Clears it, so that a smaller net can follow.
    LOG(FATAL) << "Out of GPU memory: " << size << " more bytes were needed. Use smaller batches.";
  }
  CUDA_CHECK(status);
  return device;
}

void Upload(const void* host, size_t size, void* device) {
  constexpr size_t kSmall = 16 << 10;
  if (size > kSmall) {
    CUDA_CHECK(cudaMemcpy(device, host, size, cudaMemcpyHostToDevice));
  } else if (size > 0) {
    struct Small : Staging {
      Small() : Staging(32) {}
    };
    Staging& staging = PerDevice<Small>();
    const void* copy = memcpy(staging.Next(kSmall), host, size);
    CUDA_CHECK(cudaMemcpyAsync(device, copy, size, cudaMemcpyHostToDevice));
    staging.Done();
  }
}

static std::atomic<uint64_t> buffer_moves;

uint64_t Buffer::moves() { return buffer_moves; }

void* Buffer::HoldBytes(size_t size) {
  if (const int device = CurrentDevice(); size > capacity_ || device != device_) {
    values_.reset();
    capacity_ = 0;
    ++buffer_moves;
    values_.reset(Allocate(size), cudaFree);
    capacity_ = size, device_ = device;
  }
  return values_.get();
}

char* Staging::Next(size_t size) {
  Slot& slot = slots_[slot_ = (slot_ + 1) % slots_.size()];
  if (!slot.done) slot.done = NewEvent();
  CUDA_CHECK(cudaEventSynchronize(slot.done.get()));
  if (size > slot.capacity) slot.host = NewPageLocked(size), slot.capacity = size;
  return static_cast<char*>(slot.host.get());
}

void Staging::Done() { CUDA_CHECK(cudaEventRecord(slots_[slot_].done.get())); }

}  // namespace caffe::gpu
