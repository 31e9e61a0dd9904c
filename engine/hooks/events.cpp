#include "engine/hooks/events.hpp"

#include <google/protobuf/util/json_util.h>

#include <cstring>

namespace caffe::events {
namespace {

std::ofstream& File() {
  static std::ofstream file;
  return file;
}

}  // namespace

void Open(const string& path) {
  File().open(path, std::ios::app);
  REQUIRE(File()) << "Could not open " << path << ": " << strerror(errno) << ".";
}

void Report(const Event& event) {
  if (!File().is_open()) return;
  string line;
  CHECK(google::protobuf::util::MessageToJsonString(event, &line).ok());
  REQUIRE(File() << line + '\n'
                 << std::flush)
      << "Could not write the events: " << strerror(errno) << ".";
}

}  // namespace caffe::events
