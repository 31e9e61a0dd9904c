// Chooses the engine's version of a built-in layer. Upstream's registry supplies the rest.
#include "caffe/layers/accuracy_layer.hpp"
#include "caffe/layers/hinge_loss_layer.hpp"
#include "caffe/layers/infogain_loss_layer.hpp"
#include "caffe/layers/multinomial_logistic_loss_layer.hpp"
#include "engine/data/hdf5_records_layer.hpp"
#include "engine/fast/fast_layer.hpp"
#include "engine/gpu/softmax_loss_layer.hpp"
#include "engine/hooks/checked_labels.hpp"

namespace caffe {

template <typename Dtype>
Layer<Dtype>* CreateEngineLayer(const LayerParameter& param) {
  const string& type = param.type();
  if (type == "HDF5Data") return new Hdf5RecordsLayer<Dtype>(param);
  if (type == "Accuracy") return new CheckedLabels<AccuracyLayer, Dtype>(param);
  if (type == "SoftmaxWithLoss" && fast::Enabled())
    return new CheckedLabels<gpu::SoftmaxLoss, Dtype>(param);
  if (type == "SoftmaxWithLoss") return new CheckedLabels<SoftmaxWithLossLayer, Dtype>(param);
  if (type == "HingeLoss") return new CheckedLabels<HingeLossLayer, Dtype>(param);
  if (type == "InfogainLoss") return new CheckedLabels<InfogainLossLayer, Dtype>(param);
  if (type == "MultinomialLogisticLoss") {
    return new CheckedLabels<MultinomialLogisticLossLayer, Dtype>(param);
  }
  if constexpr (std::is_same_v<Dtype, float>) return fast::CreateLayer(param);
  return nullptr;
}

template Layer<float>* CreateEngineLayer(const LayerParameter&);
template Layer<double>* CreateEngineLayer(const LayerParameter&);

}  // namespace caffe
