// Reads a .caffemodel a layer at a time, so that loading it takes little more memory than the net.
#pragma once

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/wire_format_lite.h>

#include "caffe/net.hpp"

namespace caffe {

// False if the file is of an older kind, or damaged. Upstream's reader then deals with it.
template <typename Dtype>
bool StreamWeights(Net<Dtype>* net, const string& path) {
  using Wire = google::protobuf::internal::WireFormatLite;
  std::ifstream file(path, std::ios::binary);
  google::protobuf::io::IstreamInputStream blocks(&file, 1 << 16);
  google::protobuf::io::CodedInputStream input(&blocks);
  NetParameter without_weights;  // Data layers among them name the classes.
  string bytes;
  while (const uint32_t tag = input.ReadTag()) {
    const int field = Wire::GetTagFieldNumber(tag);
    const bool layer = field == NetParameter::kLayerFieldNumber;
    if (!layer && field != NetParameter::kNameFieldNumber) return false;
    if (!Wire::ReadBytes(&input, &bytes)) return false;
    NetParameter one;
    if (layer && !one.add_layer()->ParsePartialFromString(bytes)) return false;
    if (layer && one.layer(0).blobs_size()) {
      net->CopyTrainedLayersFrom(one);
    } else {
      without_weights.MergeFrom(one);
    }
  }
  if (!input.ConsumedEntireMessage()) return false;
  net->CopyTrainedLayersFrom(without_weights);
  return true;
}

}  // namespace caffe
