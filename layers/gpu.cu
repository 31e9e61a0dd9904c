// Our layers on CUDA. Everything is queued on the default stream, as in Caffe.
#include "engine/gpu/gpu_device.cuh"
#include "layers/all_layers.hpp"

namespace caffe {

template <template <typename> class Self, typename Dtype>
void DeviceLayer<Self, Dtype>::Forward_gpu(Blobs bottom, Blobs top) {
  static_cast<Self<Dtype>*>(this)->template ForwardOn<Gpu>(bottom, top);
}

template <template <typename> class Self, typename Dtype>
void DeviceLayer<Self, Dtype>::Backward_gpu(Blobs top, const vector<bool>& propagate_down,
                                            Blobs bottom) {
  static_cast<Self<Dtype>*>(this)->template BackwardOn<Gpu>(top, propagate_down, bottom);
}

#define INSTANTIATE_GPU_PASSES(Self, T)                          \
  template void DeviceLayer<Self, T>::Forward_gpu(Blobs, Blobs); \
  template void DeviceLayer<Self, T>::Backward_gpu(Blobs, const vector<bool>&, Blobs)
#define INSTANTIATE_FOR_GPU(type)             \
  INSTANTIATE_GPU_PASSES(type##Layer, float); \
  INSTANTIATE_GPU_PASSES(type##Layer, double)

FOR_EACH_LAYER(INSTANTIATE_FOR_GPU);

}  // namespace caffe
