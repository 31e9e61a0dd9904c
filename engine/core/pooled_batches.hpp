// Nets join two batches with Concat, and later part them with Slice. Upstream's Slice cuts equal
// halves unless told otherwise, which silently mixes batches of different sizes.
#pragma once

#include "caffe/net.hpp"

namespace caffe {

// Call before creating layer `index` of `param`. A Slice without slice points gets those of the
// earlier Concat that it undoes. One that cuts elsewhere, to compare its parts in a loss, is
// refused.
template <typename Dtype>
void FollowConcat(const Net<Dtype>& net, NetParameter* param, int index) {
  LayerParameter* slice = param->mutable_layer(index);
  const SliceParameter& cut = slice->slice_param();
  if (slice->type() != "Slice" || slice->bottom_size() != 1 ||
      (cut.has_slice_dim() ? cut.slice_dim() : cut.axis()))
    return;
  const auto& names = net.blob_names();
  const auto named = std::find(names.rbegin(), names.rend(), slice->bottom(0));
  if (named == names.rend()) return;
  const Blob<Dtype>& pooled = *net.blobs()[names.rend() - named - 1];

  const auto in_one_loss =
      [&](const LayerParameter& layer) {  // A Split's tops start with its bottom's name.
        return layer.type().find("Loss") != string::npos && layer.bottom_size() == 2 &&
               slice->top_size() == 2 && layer.bottom(0).rfind(slice->top(0), 0) == 0 &&
               layer.bottom(1).rfind(slice->top(1), 0) == 0;
      };
  for (int i = index - 1; i >= 0 && pooled.num_axes(); --i) {
    const LayerParameter& concat = param->layer(i);
    const ConcatParameter& join = concat.concat_param();
    if (concat.type() != "Concat" || (join.has_concat_dim() ? join.concat_dim() : join.axis()) ||
        concat.bottom_size() != slice->top_size() ||
        net.top_vecs()[i][0]->shape(0) != pooled.shape(0)) {
      continue;
    }
    vector<uint32_t> points;
    for (const Blob<Dtype>* part : net.bottom_vecs()[i])
      points.push_back(part->shape(0) + (points.empty() ? 0 : points.back()));
    points.pop_back();
    if (cut.slice_point_size()) {
      REQUIRE(points.empty() || cut.slice_point(0) == points[0] ||
              std::none_of(param->layer().begin(), param->layer().end(), in_one_loss))
          << "Layer '" << slice->name() << "' cuts at row " << cut.slice_point(0) << ", but '"
          << concat.name() << "' joined its batches at row " << points[0]
          << ". Correct slice_point, or leave it out.";
    } else if (!points.empty() && points[0] * slice->top_size() != uint32_t(pooled.shape(0))) {
      LOG(INFO) << slice->name() << " cuts where " << concat.name() << " joined, at row "
                << points[0];
      slice->mutable_slice_param()->mutable_slice_point()->Add(points.begin(), points.end());
    }
    return;
  }
}

}  // namespace caffe
