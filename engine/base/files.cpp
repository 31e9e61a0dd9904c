#include "engine/base/files.hpp"

#include <fcntl.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <unistd.h>

#include <boost/algorithm/string/replace.hpp>
#include <cstring>
#include <filesystem>

#include "caffe/util/io.hpp"

namespace caffe {
namespace {

struct FirstParseError : google::protobuf::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION < 4022000
  void AddError(int line, int, const string& message) override {
#else
  void RecordError(int line, int, absl::string_view message) override {
#endif
    if (text.empty()) text = "line " + std::to_string(line + 1) + ": " + string(message);
  }
  string text;
};

bool FlushToDisk(const char* path) {
  const int file = open(path, O_RDONLY);
  const bool flushed = file >= 0 && fsync(file) == 0;
  if (file >= 0) close(file);
  return flushed;
}

}  // namespace

void RequireFile(const string& path) {
  REQUIRE(access(path.c_str(), R_OK) == 0)
      << "Could not open file " << path << ": " << strerror(errno) << ".";
  REQUIRE(!std::filesystem::is_directory(path)) << path << " is a folder, not a file.";
}

void MakeParentFolders(const string& path) {
  const auto folder = std::filesystem::absolute(path).parent_path();
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  REQUIRE(!error) << "Cannot create the folder " << folder.string() << ": " << error.message();
}

WholeFile::WholeFile(const string& path)
    : path_(path), draft_(path + ".partial-" + std::to_string(getpid())) {}

WholeFile::~WholeFile() { unlink(draft()); }

void WholeFile::Commit(bool written) {
  REQUIRE(written && FlushToDisk(draft()) && rename(draft(), path_.c_str()) == 0)
      << "Could not write " << path_ << ": " << strerror(errno) << ".";
}

bool ReadProtoFromTextFile(const char* filename, Message* proto) {
  RequireFile(filename);
  std::ifstream file(filename);
  string text(std::istreambuf_iterator<char>(file), {});
  const string byte_order_mark = "\xEF\xBB\xBF";
  if (text.rfind(byte_order_mark, 0) == 0) text.erase(0, byte_order_mark.size());
  REQUIRE(text.find('\0') == string::npos)
      << filename << " is not UTF-8 text. A prototxt must be saved as that.";
  // With CR alone, a comment would swallow the rest of the file.
  boost::replace_all(text, "\r\n", "\n");
  boost::replace_all(text, "\r", "\n");
  FirstParseError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  REQUIRE(parser.ParseFromString(text, proto)) << filename << ", " << error.text;
  return true;
}

bool ReadProtoFromBinaryFile(const char* filename, Message* proto) {
  RequireFile(filename);
  std::ifstream file(filename, std::ios::binary);
  // Partial: the original DAN code's layers use the field number of Clip, whose fields are
  // required.
  REQUIRE(proto->ParsePartialFromIstream(&file))
      << filename << " is cut short, or is not a binary " << proto->GetTypeName() << ".";
  return true;
}

void WriteProtoToBinaryFile(const Message& proto, const char* filename) {
  REQUIRE(proto.ByteSizeLong() <= INT_MAX)
      << filename << " would pass the format's 2 GiB limit; use 'snapshot_format: HDF5'.";
  WholeFile whole(filename);
  std::ofstream file(whole.draft(), std::ios::binary);
  const bool serialised = proto.SerializeToOstream(&file);
  file.close();
  whole.Commit(serialised && file.good());
}

}  // namespace caffe
