// Our layers on the CPU, and their registration.
#include "engine/fast/cpu_device.hpp"
#include "layers/all_layers.hpp"

namespace caffe {

template <template <typename> class Self, typename Dtype>
void DeviceLayer<Self, Dtype>::Forward_cpu(Blobs bottom, Blobs top) {
  static_cast<Self<Dtype>*>(this)->template ForwardOn<Cpu>(bottom, top);
}

template <template <typename> class Self, typename Dtype>
void DeviceLayer<Self, Dtype>::Backward_cpu(Blobs top, const vector<bool>& propagate_down,
                                            Blobs bottom) {
  static_cast<Self<Dtype>*>(this)->template BackwardOn<Cpu>(top, propagate_down, bottom);
}

FOR_EACH_LAYER(REGISTER_LAYER_CLASS);

}  // namespace caffe
