// Renumbers one LMDB's labels to another's, by class name.
#pragma once

#include "caffe/common.hpp"

namespace caffe {

// Line i of `classes.txt` in an LMDB's folder names label i. Without that file, as in stock Caffe's
// LMDBs, a label's name is its number.
class ClassMap {
 public:
  ClassMap(const string& from, const string& to);
  int operator()(int label) const;

 private:
  string from_, to_;
  vector<string> from_names_;
  map<string, int> to_labels_;
};

}  // namespace caffe
