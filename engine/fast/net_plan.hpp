// Runs a net's forward passes: fuses in-place layers into the layer before them, and, when asked,
// frees each blob after its last use.
#pragma once

#include "caffe/net.hpp"

namespace caffe {

template <typename Dtype>
class NetPlan {
 public:
  explicit NetPlan(const Net<Dtype>& net);

  // Layer `index` of a pass over the layers from `first` to `last`; returns its loss. Nothing is
  // fused past `last`, or when the pass is `watched` between layers.
  Dtype Forward(int index, int first, int last, bool watched);

  // Call after layer `index` of a backward pass.
  void EndBackward(int index);

  // For callers that run whole passes and read only the net's outputs.
  void ReleaseEarly();

 private:
  int FusedUntil(int index) const;

  const Net<Dtype>& net_;
  vector<int> fused_until_;
  int done_until_ = -1;
  vector<vector<Blob<Dtype>*>> release_after_forward_, release_after_backward_;
};

}  // namespace caffe
