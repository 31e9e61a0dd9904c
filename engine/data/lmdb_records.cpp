#include "engine/data/lmdb_records.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>

#include "engine/base/parallel_for.hpp"

namespace caffe {
namespace {

// A large record that has been read stays in the page cache, but no longer in our memory.
void Unmap(const MDB_val& value) {
  constexpr size_t kLarge = 64 << 10;
  if (value.mv_size < kLarge) return;
  const size_t offset = reinterpret_cast<uintptr_t>(value.mv_data) % getpagesize();
  madvise(static_cast<char*>(value.mv_data) - offset, value.mv_size + offset, MADV_DONTNEED);
}

// Our manifests start with these two fields; any other file of that name does not.
std::optional<int64_t> CountInManifest(const std::filesystem::path& folder) {
  char start[64] = {};
  std::ifstream(folder / "manifest.json").read(start, sizeof(start) - 1);
  long long count;
  if (sscanf(start, R"( { "format": %*d , "count": %lld)", &count) == 1) return count;
  return std::nullopt;
}

}  // namespace

LmdbRecords::LmdbRecords(const string& path) : path_(path) {
  const std::filesystem::path folder(path), file = folder / "data.mdb";
  REQUIRE(!exists(folder / "CURRENT"))
      << path << " is a LevelDB, which this build does not read. Convert the images to an LMDB.";
  REQUIRE(exists(file)) << "There is no LMDB at " << path << ". 'c2dan prepare' makes one.";
  const auto check = [&](int status) {
    REQUIRE(status == MDB_SUCCESS)
        << "Cannot read the LMDB " << path << ": " << mdb_strerror(status);
  };
  MDB_env* environment;
  check(mdb_env_create(&environment));
  environment_.reset(environment);
  // The smallest map that holds the data, not the terabyte that writers often ask for.
  check(mdb_env_set_mapsize(environment, 1));
  check(mdb_env_open(environment, path.c_str(), MDB_RDONLY | MDB_NOLOCK | MDB_NOTLS, 0));

  MDB_envinfo info;
  MDB_stat stat;
  check(mdb_env_info(environment, &info));
  check(mdb_env_stat(environment, &stat));
  REQUIRE(file_size(file) >= (info.me_last_pgno + 1) * stat.ms_psize)
      << "The LMDB " << path << " is cut short.";

  MDB_txn* transaction;
  check(mdb_txn_begin(environment, nullptr, MDB_RDONLY, &transaction));
  transaction_.reset(transaction);
  MDB_dbi database;
  MDB_cursor* cursor;
  check(mdb_dbi_open(transaction, nullptr, 0, &database));
  check(mdb_cursor_open(transaction, database, &cursor));
  MDB_val key, value;
  int status;
  while ((status = mdb_cursor_get(cursor, &key, &value, MDB_NEXT)) == MDB_SUCCESS) {
    keys_.push_back(key), values_.push_back(value);
  }
  mdb_cursor_close(cursor);
  if (status != MDB_NOTFOUND) check(status);
  REQUIRE(!values_.empty()) << "The LMDB " << path << " is empty.";
  const int64_t described = CountInManifest(folder).value_or(size());
  REQUIRE(size() == described) << "The LMDB " << path << " has " << size()
                               << " records, but its manifest.json says " << described << ".";
}

string LmdbRecords::key(int64_t index) const {
  return {static_cast<const char*>(keys_[index].mv_data), keys_[index].mv_size};
}

map<int, int64_t> LmdbRecords::FirstWithEachLabel() const {
  using Wire = google::protobuf::internal::WireFormatLite;
  map<int, int64_t> first;
  for (int64_t index = 0; index < size(); ++index) {
    const MDB_val& value = values_[index];
    google::protobuf::io::CodedInputStream fields(static_cast<uint8_t*>(value.mv_data),
                                                  value.mv_size);
    uint32_t label = 0;
    while (const uint32_t tag = fields.ReadTag()) {
      const bool found = Wire::GetTagFieldNumber(tag) == Datum::kLabelFieldNumber;
      if (found) fields.ReadVarint32(&label);
      if (found || !Wire::SkipField(&fields, tag)) break;
    }
    first.emplace(label, index);
    Unmap(value);
  }
  return first;
}

void LmdbRecords::Read(int64_t index, Datum* datum) const {
  const MDB_val& value = values_[index];
  REQUIRE(datum->ParseFromArray(value.mv_data, value.mv_size))
      << "Record " << index << " of " << path_ << " is not a Datum.";
  Unmap(value);
}

void LmdbRecords::ReadEach(const vector<int64_t>& indices,
                           const std::function<void(size_t, const Datum&)>& visit) const {
  ShareOut(indices.size(), bytes(0), [&](int64_t begin, int64_t end) {
    Datum datum;
    for (int64_t i = begin; i < end; ++i) Read(indices[i], &datum), visit(i, datum);
  });
}

}  // namespace caffe
