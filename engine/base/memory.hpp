// What the engine adds to SyncedMemory.
//
//   host_buffer()  The host storage, to overwrite: nothing is settled, copied or cleared.
//   gpu_buffer()   The same on the GPU.
//   Defer(d)       The contents are `d` until someone asks for them in Caffe's usual way.
//   Release()      Frees the host storage and forgets the contents. The next is from the Arena.
//   version()      A number that changes whenever the contents may have.
//   add_views(n)   Counts NumPy arrays over the storage, which can write at any time.
#pragma once

#include <cstddef>

namespace caffe {

// Contents that are not, or not yet, a plain array: another layout, or a result that nobody
// may ever ask for. Fast code recognises the kinds it can use; everyone else gets the array.
class Deferred {
 public:
  explicit Deferred(bool on_gpu = false) : on_gpu(on_gpu) {}
  virtual ~Deferred() = default;
  // `storage` is the GPU's if `on_gpu`.
  virtual void Settle(void* storage) const = 0;
  const bool on_gpu;
};

// Aligned for vector loads, and on huge pages when large.
void* AllocateHost(size_t size);
void FreeHost(void* host);

}  // namespace caffe
