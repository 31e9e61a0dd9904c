// Files that are read with clear errors, and written whole or not at all.
// files.cpp also defines the protocol buffer readers and writer of caffe/util/io.hpp.
#pragma once

#include <string>

namespace caffe {

void RequireFile(const std::string& path);
void MakeParentFolders(const std::string& path);

// Write to draft(), then Commit(). Until then, a file of the final name is untouched.
class WholeFile {
 public:
  explicit WholeFile(const std::string& path);
  ~WholeFile();
  const char* draft() const { return draft_.c_str(); }
  void Commit(bool written);

 private:
  std::string path_, draft_;
};

}  // namespace caffe
