// Runs a net's forward passes: fuses in-place layers into the layer before them, leaves losses on
// the GPU until they are needed, and, when asked, frees each blob after its last use.
#pragma once

#include "caffe/net.hpp"
#include "engine/base/gpu_loss_queue.hpp"

namespace caffe {

template <typename Dtype>
class NetPlan {
 public:
  explicit NetPlan(const Net<Dtype>& net);

  // Layer `index` of a pass over the layers from `first` to `last`. The results add up to the
  // pass's loss. Nothing is fused past `last`, or when the pass is `watched` between layers.
  Dtype Forward(int index, int first, int last, bool watched);

  // A whole pass. The result lacks the terms that a GPU computes; TakeLosses waits for those.
  Dtype ForwardWithoutWaiting(Net<Dtype>* net);
  size_t queued_losses() const { return losses_ ? losses_->size() : 0; }
  vector<gpu::LossTerm> TakeLosses() { return losses_ ? losses_->Take() : vector<gpu::LossTerm>(); }

  // Call after layer `index` of a backward pass.
  void EndBackward(int index);

  // For callers that run whole passes and read only the net's outputs.
  void ReleaseEarly();

 private:
  int FusedUntil(int index) const;
  Dtype Run(int index);

  const Net<Dtype>& net_;
  vector<int> fused_until_;
  int done_until_ = -1;
  std::unique_ptr<gpu::LossQueue> losses_;
  bool postponed_ = false;
  vector<vector<Blob<Dtype>*>> release_after_forward_, release_after_backward_;
};

}  // namespace caffe
