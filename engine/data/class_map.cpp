#include "engine/data/class_map.hpp"

#include <charconv>
#include <filesystem>

namespace caffe {
namespace {

string Loose(const string& line) { return line.substr(0, line.find('\t')); }

map<string, int> LabelsByLooseName(const ClassNames& names) {
  map<string, int> labels;
  for (size_t label = 0; label < names.size(); ++label) {
    const auto [entry, added] = labels.emplace(Loose(names[label]), label);
    if (!added) entry->second = -1;
  }
  return labels;
}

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

bool AreTheirLabels(const ClassNames& names) {
  int label = 0;
  return std::all_of(names.begin(), names.end(),
                     [&](const string& name) { return Loose(name) == std::to_string(label++); });
}

ClassMap::ClassMap(const ClassNames& from, const ClassNames& to)
    : from_(from), to_(LabelsByLooseName(to)) {
  map<string, int> exact, own = LabelsByLooseName(from);
  for (size_t label = 0; label < to.size(); ++label) exact[to[label]] = label;
  for (size_t label = 0; label < from.size(); ++label) {
    const string loose = Loose(from[label]);
    if (exact.count(from[label])) {
      matched_[label] = exact[from[label]];
    } else if (own[loose] >= 0 && to_.count(loose) && to_[loose] >= 0) {
      matched_[label] = to_[loose];
    }
  }
}

string ClassMap::NameOf(int label) const {
  if (size_t(label) >= from_.size()) return std::to_string(label);
  return from_[label].substr(from_[label].find('\t') + 1);
}

std::optional<int> ClassMap::operator()(int label) const {
  if (label < 0) return label;
  if (const auto found = matched_.find(label); found != matched_.end()) return found->second;
  const bool named = size_t(label) < from_.size();
  const string name = named ? Loose(from_[label]) : std::to_string(label);
  if (const auto found = to_.find(name); !named && found != to_.end() && found->second >= 0)
    return found->second;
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
