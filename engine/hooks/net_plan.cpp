#include "engine/hooks/net_plan.hpp"

#include "engine/base/arena.hpp"
#include "engine/fast/fast_layer.hpp"

namespace caffe {

template <typename Dtype>
NetPlan<Dtype>::NetPlan(const Net<Dtype>& net)
    : net_(net),
      release_after_forward_(net.layers().size()),
      release_after_backward_(net.layers().size()) {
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
  if (index == first && !postponed_) TakeLosses();  // those of a pass that failed
  if (index == first || index > done_until_) {
    done_until_ = watched ? index : std::min(fused_until_[index], last);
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
    loss = InLayer(net_.layer_names()[index], [&] { return Run(index); });
  }
  if (index == last && !postponed_) {
    for (const auto& term : TakeLosses()) loss += term.value;
  }
  if (!watched) {
    for (Blob<Dtype>* blob : release_after_forward_[index]) blob->data()->Release();
  }
  return loss;
}

// Layer::Forward would wait for the GPU at each weighted top, so it is shown no weights.
template <typename Dtype>
Dtype NetPlan<Dtype>::Run(int index) {
  Layer<Dtype>* layer = net_.layers()[index].get();
  const auto &bottoms = net_.bottom_vecs()[index], &tops = net_.top_vecs()[index];
  if constexpr (kHasCuda && std::is_same_v<Dtype, float>) {
    if (Caffe::mode() == Caffe::GPU) {
      vector<Dtype> weights;
      for (size_t i = 0; i < tops.size(); ++i)
        weights.push_back(layer->loss(i)), layer->set_loss(i, 0);
      const auto restore = [&](void*) {
        for (size_t i = 0; i < tops.size(); ++i) layer->set_loss(i, weights[i]);
      };
      const std::unique_ptr<void, decltype(restore)> restorer(this, restore);
      layer->Forward(bottoms, tops);
      if (!losses_) losses_ = gpu::CreateLossQueue();
      for (size_t i = 0; i < tops.size(); ++i) {
        if (weights[i]) losses_->Add(index, *tops[i]);
      }
      return 0;
    }
  }
  return layer->Forward(bottoms, tops);
}

template <typename Dtype>
Dtype NetPlan<Dtype>::ForwardWithoutWaiting(Net<Dtype>* net) {
  postponed_ = true;
  const std::unique_ptr<bool, void (*)(bool*)> restorer(&postponed_,
                                                        [](bool* flag) { *flag = false; });
  return net->ForwardFrom(0);
}

template <typename Dtype>
void NetPlan<Dtype>::EndBackward(int index) {
  for (Blob<Dtype>* blob : release_after_backward_[index]) {
    if (net_.layers()[index]->layer_param().type() != "Split") blob->data()->Release();
    blob->diff()->Release();
  }
}

// A blob that only fast layers touch can go after its last forward use; or, if one of them has a
// backward pass, when that reaches the layer that made it. A Split's tops share its bottom's data.
template <typename Dtype>
void NetPlan<Dtype>::ReleaseEarly() {
  if (Caffe::mode() != Caffe::CPU || !fast::Enabled()) return;
  struct Use {
    int owner, first = -1, last = -1;
    bool kept = false, backward = false;
  };
  vector<Use> uses;
  for (int blob = 0; blob < int(net_.blobs().size()); ++blob) uses.push_back({blob});
  for (size_t i = 0; i < net_.layers().size(); ++i) {
    Layer<Dtype>* layer = net_.layers()[i].get();
    const bool split = layer->layer_param().type() == "Split";
    for (int top : net_.top_ids(i)) {
      if (split) uses[top].owner = uses[net_.bottom_ids(i)[0]].owner;
      if (uses[top].first < 0) uses[top].first = i;
    }
    for (const auto* ids : {&net_.bottom_ids(i), &net_.top_ids(i)}) {
      for (int blob : *ids) {
        Use& use = uses[uses[blob].owner];
        use.last = i;
        use.backward |= net_.layer_need_backward()[i];
        use.kept |= !(split || dynamic_cast<fast::FastLayer*>(layer)) ||
                    layer->layer_param().loss_weight_size();
      }
    }
  }
  for (int output : net_.output_blob_indices()) uses[uses[output].owner].kept = true;
  size_t bytes = 0;
  for (size_t blob = 0; blob < uses.size(); ++blob) {
    const Use& shared = uses[uses[blob].owner];
    if (shared.kept) continue;
    auto& when = shared.backward ? release_after_backward_[uses[blob].first]
                                 : release_after_forward_[shared.last];
    when.push_back(net_.blobs()[blob].get());
    bytes += (1 + shared.backward) * net_.blobs()[blob]->data()->size();
  }
  Arena::Get().Reserve(bytes);
}

INSTANTIATE_CLASS(NetPlan);

}  // namespace caffe
