#include "engine/hooks/weights.hpp"

#include <boost/algorithm/string.hpp>

#include "engine/base/files.hpp"
#include "engine/hooks/finite.hpp"
#include "engine/hooks/weight_stream.hpp"

namespace caffe {
namespace {

vector<string> SplitFiles(const string& files) {
  vector<string> names;
  boost::split(names, files, boost::is_any_of(","));
  for (string& name : names) {
    boost::trim(name);
    REQUIRE(!name.empty()) << "The name of the weights file is empty.";
  }
  return names;
}

// The version of each layer's first blob; 0 for a layer without weights.
template <typename Dtype>
vector<uint64_t> WeightVersions(const Net<Dtype>& net) {
  vector<uint64_t> versions;
  for (const auto& layer : net.layers()) {
    versions.push_back(layer->blobs().empty() ? 0 : layer->blobs()[0]->data()->version());
  }
  return versions;
}

// Whether the filler alone gives usable weights: bilinear upsampling, or a constant such as 1.
template <typename Dtype>
bool FilledOnPurpose(Layer<Dtype>& layer) {
  if (layer.layer_param().convolution_param().weight_filler().type() == "bilinear") return true;
  const Blob<Dtype>& weights = *layer.blobs()[0];
  const Dtype* first = weights.cpu_data();
  return *first != 0 && std::equal(first + 1, first + weights.count(), first);
}

template <typename Dtype>
bool Learns(Layer<Dtype>& layer) {
  const LayerParameter& param = layer.layer_param();
  if (param.phase() != TRAIN) return false;
  if (param.type() == "BatchNorm") return !param.batch_norm_param().use_global_stats();
  return param.param_size() == 0 || param.param(0).lr_mult() != 0;
}

}  // namespace

template <typename Dtype>
void LoadWeights(Net<Dtype>* net, const string& files) {
  LoadWeights(net, SplitFiles(files));
}

template <typename Dtype>
vector<string> LoadWeights(Net<Dtype>* net, const vector<string>& names, bool lenient) {
  const string files = boost::join(names, " and ");
  const vector<uint64_t> filled = WeightVersions(*net);
  vector<uint64_t> loaded = filled;
  for (const string& file : names) {
    LOG(INFO) << "Finetuning from " << file;
    RequireFile(file);
    if (!StreamWeights(net, file)) net->CopyTrainedLayersFrom(file);
    const vector<uint64_t> before = std::exchange(loaded, WeightVersions(*net));
    REQUIRE(loaded != before) << file << " holds weights for no layer of this net.";
  }
  vector<string> fresh;
  for (size_t i = 0; i < filled.size(); ++i) {
    Layer<Dtype>& layer = *net->layers()[i];
    for (const auto& blob : layer.blobs()) {
      REQUIRE(IsFinite(*blob)) << files << " holds NaN or infinity for layer '"
                               << net->layer_names()[i] << "'.";
    }
    if (!filled[i] || loaded[i] != filled[i]) continue;
    REQUIRE(lenient || Learns(layer) || FilledOnPurpose(layer))
        << "Layer '" << net->layer_names()[i] << "' gets no weights from " << files
        << " and is not being trained, so it would stay untrained.";
    fresh.push_back(net->layer_names()[i]);
  }
  if (!fresh.empty()) LOG(INFO) << "Layers that start new: " << boost::join(fresh, ", ");
  return fresh;
}

template <typename Dtype>
void ShareWeights(Net<Dtype>* test_net, const Net<Dtype>& train_net, const string& files) {
  const auto& layers = test_net->layers();
  const bool has_own = std::any_of(layers.begin(), layers.end(), [&](const auto& layer) {
    return !layer->blobs().empty() && !train_net.has_layer(layer->layer_param().name());
  });
  if (has_own && !files.empty()) {
    for (const string& file : SplitFiles(files)) test_net->CopyTrainedLayersFrom(file);
  }
  test_net->ShareTrainedLayersWith(&train_net);
}

template void LoadWeights(Net<float>*, const string&);
template void LoadWeights(Net<double>*, const string&);
template vector<string> LoadWeights(Net<float>*, const vector<string>&, bool);
template vector<string> LoadWeights(Net<double>*, const vector<string>&, bool);
template void ShareWeights(Net<float>*, const Net<float>&, const string&);
template void ShareWeights(Net<double>*, const Net<double>&, const string&);

}  // namespace caffe
