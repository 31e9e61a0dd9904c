// Labels are matched between data sets by class name, never by position.
//
// Line i of `classes.txt` in an LMDB's folder names label i. Without that file, as in stock Caffe's
// LMDBs, a label's name is its number. A line may be a loose spelling, a tab, and the exact name:
// equal lines match first, and then loose spellings that each side has once.
#pragma once

#include "caffe/net.hpp"

namespace caffe {

using ClassNames = vector<string>;

ClassNames ReadClassNames(const string& lmdb);
bool AreTheirLabels(const ClassNames& names);

class ClassMap {
 public:
  ClassMap(const ClassNames& from, const ClassNames& to);
  string NameOf(int label) const;
  // Nothing if `to` lacks the class.
  std::optional<int> operator()(int label) const;
  int matches() const { return matched_.size(); }

 private:
  ClassNames from_;
  map<string, int> to_;  // by loose spelling; -1 where several classes have it
  map<int, int> matched_;
};

// A data layer whose labels have names. In training it records them in its data_param, and so in
// the saved model.
class NamedLabels {
 public:
  virtual ~NamedLabels() = default;
  // Renumbers the labels to whichever of `known` shares the most names with them.
  virtual void Adopt(const vector<ClassNames>& known, bool scored) = 0;
};

// Each data layer follows the layers before it.
template <typename Dtype>
void MatchClasses(const Net<Dtype>& net);

// A test net's data layers follow those that its weights were trained with.
template <typename Dtype>
void MatchClasses(const Net<Dtype>& net, const Net<Dtype>& trained);
template <typename Dtype>
void MatchClasses(const Net<Dtype>& net, const NetParameter& trained);

}  // namespace caffe
