#include "engine/data/class_map.hpp"

#include <charconv>
#include <filesystem>

namespace caffe {
namespace {

vector<string> ClassNames(const string& lmdb) {
  REQUIRE(std::filesystem::is_directory(lmdb)) << "There is no LMDB at " << lmdb << ".";
  vector<string> names;
  std::ifstream file(lmdb + "/classes.txt");
  for (string line; std::getline(file, line);) names.push_back(line);
  return names;
}

}  // namespace

ClassMap::ClassMap(const string& from, const string& to)
    : from_(from), to_(to), from_names_(ClassNames(from)) {
  int label = 0;
  for (const string& name : ClassNames(to)) to_labels_[name] = label++;
}

int ClassMap::operator()(int label) const {
  if (label < 0) return label;
  const string name =
      size_t(label) < from_names_.size() ? from_names_[label] : std::to_string(label);
  if (const auto found = to_labels_.find(name); found != to_labels_.end()) return found->second;
  const char* end = name.data() + name.size();
  REQUIRE(to_labels_.empty() && std::from_chars(name.data(), end, label).ptr == end)
      << from_ << " has the class '" << name << "', which " << to_ << " lacks.";
  return label;
}

}  // namespace caffe
