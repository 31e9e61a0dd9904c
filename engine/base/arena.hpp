// One stretch of memory that short-lived blobs take turns in. The system's allocator would either
// return their pages, to fault them in again at every pass, or scatter lasting data between them.
#pragma once

#include <sys/mman.h>

#include <map>
#include <mutex>

namespace caffe {

class Arena {
 public:
  static Arena& Get() {
    static Arena* arena = new Arena;  // Blobs may outlive static destructors.
    return *arena;
  }

  // Only addresses are reserved; pages come as they are touched.
  void Reserve(size_t size) {
    const std::lock_guard lock(mutex_);
    if (size <= size_ || !taken_.empty()) return;
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return;
    madvise(start, size, MADV_HUGEPAGE);
    if (start_) munmap(start_, size_);
    start_ = static_cast<char*>(start), size_ = size;
  }

  // The lowest gap that fits, or null.
  void* Take(size_t size) {
    const std::lock_guard lock(mutex_);
    size = (size + 63) / 64 * 64;
    char* gap = start_;
    for (const auto& [block, length] : taken_) {
      if (size_t(block - gap) >= size) break;
      gap = block + length;
    }
    if (size_t(start_ + size_ - gap) < size) return nullptr;
    taken_[gap] = size;
    return gap;
  }

  // False if the block is not from here.
  bool GiveBack(void* block) {
    const std::lock_guard lock(mutex_);
    return taken_.erase(static_cast<char*>(block));
  }

 private:
  std::mutex mutex_;
  char* start_ = nullptr;
  size_t size_ = 0;
  std::map<char*, size_t> taken_;
};

}  // namespace caffe
