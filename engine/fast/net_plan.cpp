#include "engine/fast/net_plan.hpp"

#include <numeric>

#include "engine/fast/fast_layer.hpp"

namespace caffe {

template <typename Dtype>
NetPlan<Dtype>::NetPlan(const Net<Dtype>& net) : net_(net), release_after_(net.layers().size()) {
  for (size_t i = 0; i < net.layers().size(); ++i) fused_until_.push_back(FusedUntil(i));
}

// The last layer that layer `index` can do the work of: affine layers, then one ReLU. A ReLU's
// backward pass needs only its output; the others must have no backward pass.
template <typename Dtype>
int NetPlan<Dtype>::FusedUntil(int index) const {
  const auto& layers = net_.layers();
  const auto& tops = net_.top_vecs()[index];
  const auto* fusing = dynamic_cast<const fast::Fusing*>(layers[index].get());
  if (!fusing || tops.size() != 1 || layers[index]->loss(0)) return index;
  int last = index;
  for (size_t next = index + 1; next < layers.size(); last = next++) {
    Layer<Dtype>* layer = layers[next].get();
    if (net_.bottom_vecs()[next] != tops || net_.top_vecs()[next] != tops || layer->loss(0)) break;
    if (layer->layer_param().type() == "ReLU" && dynamic_cast<fast::FastLayer*>(layer)) {
      return fusing->FusesRelu() && !layer->layer_param().relu_param().negative_slope() ? next
                                                                                        : last;
    }
    const auto* affine = dynamic_cast<fast::ChannelAffine*>(layer);
    if (!affine || !affine->IsAffine() || !fusing->FusesAffine()) break;
    if (net_.layer_need_backward()[index] || net_.layer_need_backward()[next]) break;
  }
  return last;
}

template <typename Dtype>
Dtype NetPlan<Dtype>::Forward(int index, int first, int last, bool watched) {
  Layer<Dtype>* layer = net_.layers()[index].get();
  Dtype loss = 0;
  if (index == first || index > done_until_) {
    const bool may_fuse = !watched && Caffe::mode() == Caffe::CPU;
    done_until_ = may_fuse ? std::min(fused_until_[index], last) : index;
    if constexpr (std::is_same_v<Dtype, float>) {
      if (auto* fusing = dynamic_cast<fast::Fusing*>(layer)) {
        fusing->epilogue = {};
        for (int i = index + 1; i <= done_until_; ++i) {
          Layer<float>* follower = net_.layers()[i].get();
          if (dynamic_cast<fast::ChannelAffine*>(follower)) {
            fusing->epilogue.affine.push_back(follower);
          } else {
            fusing->epilogue.relu = true;
          }
        }
      }
    }
    loss = InLayer(net_.layer_names()[index], [&] {
      return layer->Forward(net_.bottom_vecs()[index], net_.top_vecs()[index]);
    });
  }
  if (!watched) {
    for (Blob<Dtype>* blob : release_after_[index]) blob->data()->Release();
  }
  return loss;
}

// A blob can go when only fast layers without a backward pass touch it. A Split's tops are its
// bottom.
template <typename Dtype>
void NetPlan<Dtype>::ReleaseEarly() {
  if (Caffe::mode() != Caffe::CPU || !fast::Enabled()) return;
  KeepFreedMemory();
  const size_t blobs = net_.blobs().size();
  vector<int> owner(blobs), last_use(blobs);
  std::iota(owner.begin(), owner.end(), 0);
  vector<bool> kept(blobs);
  for (size_t i = 0; i < net_.layers().size(); ++i) {
    Layer<Dtype>* layer = net_.layers()[i].get();
    const bool split = layer->layer_param().type() == "Split";
    const bool forgets =
        split || (dynamic_cast<fast::FastLayer*>(layer) && !net_.layer_need_backward()[i]);
    for (int top : net_.top_ids(i)) {
      if (split) owner[top] = owner[net_.bottom_ids(i)[0]];
    }
    for (const auto* ids : {&net_.bottom_ids(i), &net_.top_ids(i)}) {
      for (int blob : *ids) {
        last_use[owner[blob]] = i;
        if (!forgets || net_.blob_loss_weights()[blob]) kept[owner[blob]] = true;
      }
    }
  }
  for (int output : net_.output_blob_indices()) kept[owner[output]] = true;
  for (size_t blob = 0; blob < blobs; ++blob) {
    if (owner[blob] == int(blob) && !kept[blob])
      release_after_[last_use[blob]].push_back(net_.blobs()[blob].get());
  }
}

INSTANTIATE_CLASS(NetPlan);

}  // namespace caffe
