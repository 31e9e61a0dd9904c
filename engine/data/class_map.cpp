#include "engine/data/class_map.hpp"

#include <charconv>
#include <filesystem>

namespace caffe {
namespace {

void AddRecorded(const LayerParameter& layer, vector<ClassNames>* known) {
  const auto& names = layer.data_param().class_name();
  if (!names.empty()) known->emplace_back(names.begin(), names.end());
}

template <typename Dtype>
void Adopt(const Net<Dtype>& net, const vector<ClassNames>& known) {
  if (net.phase() != TEST) return;
  const auto& layers = net.layers();
  const bool scored = std::any_of(layers.begin(), layers.end(), [](const auto& layer) {
    return layer->layer_param().type() == "Accuracy";
  });
  for (const auto& layer : layers) {
    if (auto* named = dynamic_cast<NamedLabels*>(layer.get())) named->Adopt(known, scored);
  }
}

}  // namespace

ClassNames ReadClassNames(const string& lmdb) {
  REQUIRE(std::filesystem::is_directory(lmdb)) << "There is no LMDB at " << lmdb << ".";
  ClassNames names;
  std::ifstream file(lmdb + "/classes.txt");
  for (string line; std::getline(file, line);) names.push_back(line);
  return names;
}

ClassMap::ClassMap(const ClassNames& from, const ClassNames& to) : from_(from) {
  for (size_t label = 0; label < to.size(); ++label) to_[to[label]] = label;
}

string ClassMap::NameOf(int label) const {
  return size_t(label) < from_.size() ? from_[label] : std::to_string(label);
}

std::optional<int> ClassMap::operator()(int label) const {
  if (label < 0) return label;
  const string name = NameOf(label);
  if (const auto found = to_.find(name); found != to_.end()) return found->second;
  const char* end = name.data() + name.size();
  if (to_.empty() && std::from_chars(name.data(), end, label).ptr == end) return label;
  return std::nullopt;
}

template <typename Dtype>
void MatchClasses(const Net<Dtype>& net) {
  vector<ClassNames> known;
  for (const auto& layer : net.layers()) {
    if (auto* named = dynamic_cast<NamedLabels*>(layer.get())) named->Adopt(known, false);
    AddRecorded(layer->layer_param(), &known);
  }
}

template <typename Dtype>
void MatchClasses(const Net<Dtype>& net, const Net<Dtype>& trained) {
  vector<ClassNames> known;
  for (const auto& layer : trained.layers()) AddRecorded(layer->layer_param(), &known);
  Adopt(net, known);
}

template <typename Dtype>
void MatchClasses(const Net<Dtype>& net, const NetParameter& trained) {
  vector<ClassNames> known;
  for (const LayerParameter& layer : trained.layer()) AddRecorded(layer, &known);
  Adopt(net, known);
}

template void MatchClasses(const Net<float>&);
template void MatchClasses(const Net<double>&);
template void MatchClasses(const Net<float>&, const Net<float>&);
template void MatchClasses(const Net<double>&, const Net<double>&);
template void MatchClasses(const Net<float>&, const NetParameter&);
template void MatchClasses(const Net<double>&, const NetParameter&);

}  // namespace caffe
