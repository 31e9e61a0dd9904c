// Replays a run of small kernels as one CUDA graph, since the host takes longer to queue each of
// them than the GPU takes to run it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

struct CUgraphExec_st;

namespace caffe::gpu {

class Recording {
 public:
  // The arrays and sizes that fix the work. A replay skips the work's calls on blobs, so the caller
  // takes each array from its blob anew.
  using Key = std::pair<std::vector<const void*>, std::vector<int>>;

  // Does `work`; records it when the key comes twice in a row; and from then on replays it.
  void Run(const Key& key, const std::function<void()>& work);

 private:
  Key key_;
  uint64_t buffer_moves_ = 0;
  std::shared_ptr<CUgraphExec_st> graph_;
};

}  // namespace caffe::gpu
