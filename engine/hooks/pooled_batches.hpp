// Nets join two batches with Concat, and later part them with Slice. Upstream's Slice cuts equal
// halves unless told otherwise, which silently mixes batches of different sizes.
#pragma once

#include "caffe/net.hpp"

namespace caffe {

// The last Concat of `parts` batches that the rows of `blob` came through, before layer `index`;
// or -1.
template <typename Dtype>
int FindJoin(const Net<Dtype>& net, const NetParameter& param, int index, const Blob<Dtype>* blob,
             int parts) {
  const int rows = blob->shape(0);
  set<const Blob<Dtype>*> upstream{blob};
  for (int i = index - 1; i >= 0; --i) {
    const auto& tops = net.top_vecs()[i];
    if (std::none_of(tops.begin(), tops.end(), [&](auto* top) { return upstream.count(top); }))
      continue;
    const LayerParameter& layer = param.layer(i);
    const ConcatParameter& join = layer.concat_param();
    if (layer.type() == "Concat" && layer.bottom_size() == parts &&
        !(join.has_concat_dim() ? join.concat_dim() : join.axis())) {
      return i;
    }
    for (const Blob<Dtype>* bottom : net.bottom_vecs()[i]) {
      if (bottom->num_axes() && bottom->shape(0) == rows) upstream.insert(bottom);
    }
  }
  return -1;
}

// Call before creating layer `index` of `param`. A Slice without slice points gets those of the
// Concat that it undoes. One that cuts elsewhere, to compare its parts in a loss, is refused.
template <typename Dtype>
void FollowConcat(const Net<Dtype>& net, NetParameter* param, int index) {
  LayerParameter* slice = param->mutable_layer(index);
  const SliceParameter& cut = slice->slice_param();
  if (slice->type() != "Slice" || slice->bottom_size() != 1 || slice->top_size() < 2 ||
      (cut.has_slice_dim() ? cut.slice_dim() : cut.axis()))
    return;
  const auto& names = net.blob_names();
  const auto named = std::find(names.rbegin(), names.rend(), slice->bottom(0));
  if (named == names.rend()) return;
  const Blob<Dtype>* pooled = net.blobs()[names.rend() - named - 1].get();
  const int join =
      pooled->num_axes() ? FindJoin(net, *param, index, pooled, slice->top_size()) : -1;
  if (join < 0) return;

  const string& concat = param->layer(join).name();
  vector<uint32_t> points;
  bool equal = true;
  for (const Blob<Dtype>* part : net.bottom_vecs()[join]) {
    points.push_back(part->shape(0) + (points.empty() ? 0 : points.back()));
    equal &= uint32_t(part->shape(0)) == points[0];
  }
  points.pop_back();
  if (cut.slice_point_size()) {
    // A Split's tops start with its bottom's name.
    const auto in_one_loss = [&](const LayerParameter& layer) {
      return layer.type().find("Loss") != string::npos && layer.bottom_size() == 2 &&
             slice->top_size() == 2 && layer.bottom(0).rfind(slice->top(0), 0) == 0 &&
             layer.bottom(1).rfind(slice->top(1), 0) == 0;
    };
    REQUIRE(cut.slice_point(0) == points[0] ||
            std::none_of(param->layer().begin(), param->layer().end(), in_one_loss))
        << "Layer '" << slice->name() << "' cuts at row " << cut.slice_point(0) << ", but '"
        << concat << "' joined its batches at row " << points[0]
        << ". Correct slice_point, or leave it out.";
  } else if (!equal) {
    LOG(INFO) << slice->name() << " cuts where " << concat << " joined, at row " << points[0];
    slice->mutable_slice_param()->mutable_slice_point()->Add(points.begin(), points.end());
  }
}

}  // namespace caffe
