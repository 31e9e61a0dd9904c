// A Data layer's batches on the GPU. Records travel as they are stored, beside the GPU's other
// work, and are cropped there. An LMDB that fits in a quarter of the free memory travels only once.
#pragma once

#include "engine/data/lmdb_records.hpp"
#include "engine/data/transform.hpp"

namespace caffe::gpu {

template <typename Dtype>
class Records {
 public:
  // Called once for each record that is read, from any thread.
  using Check = std::function<void(const Datum&)>;

  virtual ~Records() = default;
  // Fills `top` as Transform::Apply would, with Draw(key, row) for each row. Returns the stored
  // labels.
  virtual vector<int> Fill(const vector<int64_t>& indices, uint64_t key, const Check& check,
                           Blob<Dtype>* top) = 0;
};

template <typename Dtype>
std::unique_ptr<Records<Dtype>> CreateRecords(const LmdbRecords& lmdb,
                                              const Transform<Dtype>& transform);

}  // namespace caffe::gpu
