// The ImageData layer: a Data layer on its list's images, which are decoded once into a cached
// LMDB.
#pragma once

#include "engine/data/data_layer.hpp"

namespace caffe {

template <typename Dtype>
class ImageDataLayer : public DataLayer<Dtype> {
 public:
  explicit ImageDataLayer(const LayerParameter& param) : DataLayer<Dtype>(param) {
    const ImageDataParameter& images = param.image_data_param();
    DataParameter* data = this->layer_param_.mutable_data_param();
    data->set_source(images.source());
    data->set_batch_size(images.batch_size());
    if (images.has_shuffle()) data->set_shuffle(images.shuffle());
    data->set_shuffle_stream(images.shuffle_stream());
  }

  const char* type() const override { return "ImageData"; }
};

}  // namespace caffe
