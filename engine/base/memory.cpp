#include "engine/base/memory.hpp"

#include <sys/mman.h>

#include <atomic>

#include "caffe/syncedmem.hpp"
#include "engine/base/arena.hpp"
#include "engine/base/device.hpp"
#include "engine/base/gpu_memory.hpp"

namespace caffe {

void* AllocateHost(size_t size) {
  constexpr size_t kCacheLine = 64, kPage = 4096, kHugePage = 2 << 20;
  void* host = nullptr;
  if (posix_memalign(&host, size < kHugePage ? kCacheLine : kPage, size)) return nullptr;
  if (size >= kHugePage) madvise(host, size, MADV_HUGEPAGE);
  return host;
}

void FreeHost(void* host) {
  if (!Arena::Get().GiveBack(host)) free(host);
}

void* SyncedMemory::host_buffer() {
  if (!cpu_ptr_ || !own_cpu_data_) {  // Borrowed storage is its owner's: leave it as it is.
    cpu_ptr_ = short_lived_ ? Arena::Get().Take(size_) : nullptr;
    if (!cpu_ptr_) CaffeMallocHost(&cpu_ptr_, size_, &cpu_malloc_use_cuda_);
    own_cpu_data_ = true;
  }
  head_ = HEAD_AT_CPU;
  version_ = 0;
  return cpu_ptr_;
}

void* SyncedMemory::gpu_buffer() {
  if constexpr (kHasCuda) {
    if (!gpu_ptr_ || !own_gpu_data_) gpu_ptr_ = gpu::Allocate(size_);
  }
  own_gpu_data_ = true;
  head_ = HEAD_AT_GPU;
  version_ = 0;
  return gpu_ptr_;
}

void SyncedMemory::Defer(const shared_ptr<Deferred>& contents) {
  deferred_ = contents;
  head_ = contents && contents->on_gpu ? HEAD_AT_GPU : HEAD_AT_CPU;
  version_ = 0;
}

void SyncedMemory::Settle() {
  if (!deferred_) return;
  deferred_->Settle(deferred_->on_gpu ? gpu_buffer() : host_buffer());
  deferred_.reset();
}

void SyncedMemory::Release() {
  constexpr size_t kWorthReusing = 4096;
  if (size_ < kWorthReusing || !cpu_ptr_ || !own_cpu_data_ || cpu_malloc_use_cuda_ || gpu_ptr_ ||
      views_)
    return;
  short_lived_ = true;
  CaffeFreeHost(cpu_ptr_, cpu_malloc_use_cuda_);
  cpu_ptr_ = nullptr;
  deferred_.reset();
  head_ = UNINITIALIZED;
  version_ = 0;
}

uint64_t SyncedMemory::version() {
  static std::atomic<uint64_t> latest{0};
  if (!version_ || views_ || (cpu_ptr_ && !own_cpu_data_)) version_ = ++latest;
  return version_;
}

void SyncedMemory::add_views(int count) {
  views_ += count;
  version_ = 0;
}

}  // namespace caffe
