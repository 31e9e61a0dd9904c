// Random access to the Datum records of an LMDB, from any thread.
#pragma once

#include <lmdb.h>

#include <functional>
#include <memory>

#include "caffe/common.hpp"
#include "caffe/proto/caffe.pb.h"

namespace caffe {

class LmdbRecords {
 public:
  explicit LmdbRecords(const string& path);

  const string& path() const { return path_; }
  int64_t size() const { return values_.size(); }
  size_t bytes(int64_t index) const { return values_[index].mv_size; }
  string key(int64_t index) const;
  // The first record with each label. It reads no pixels.
  map<int, int64_t> FirstWithEachLabel() const;
  void Read(int64_t index, Datum* datum) const;
  // visit(i, the record indices[i]), on all cores.
  void ReadEach(const vector<int64_t>& indices,
                const std::function<void(size_t, const Datum&)>& visit) const;

 private:
  string path_;
  std::unique_ptr<MDB_env, decltype(&mdb_env_close)> environment_{nullptr, mdb_env_close};
  std::unique_ptr<MDB_txn, decltype(&mdb_txn_abort)> transaction_{nullptr, mdb_txn_abort};
  vector<MDB_val> keys_, values_;
};

}  // namespace caffe
