// The Data layer: batches of Datum records from an LMDB. Tops: the data, and optionally the labels.
//
// A batch depends only on the run's seed and its own number, so a resumed run sees the same data.
// All cores fill it when it is needed; no prefetching thread competes with the other layers.
#pragma once

#include "caffe/layer.hpp"
#include "caffe/util/db.hpp"
#include "engine/data/class_map.hpp"
#include "engine/data/gpu_records.hpp"
#include "engine/data/lmdb_records.hpp"
#include "engine/data/order.hpp"
#include "engine/data/transform.hpp"
#include "engine/fast/fast_layer.hpp"

namespace caffe {

// Returns the path of an LMDB of raw records, for a layer that names images or encoded records.
// The Python module supplies it, so that there is one image decoder.
inline std::function<string(const LayerParameter&)> decode_images;

template <typename Dtype>
class DataLayer : public Layer<Dtype>,
                  public RecordSource,
                  public NamedLabels,
                  public fast::FastLayer {
 public:
  using Blobs = const vector<Blob<Dtype>*>&;
  using Layer<Dtype>::Layer;

  void LayerSetUp(Blobs bottom, Blobs top) override;
  void Reshape(Blobs bottom, Blobs top) override;
  const char* type() const override { return "Data"; }
  int ExactNumBottomBlobs() const override { return 0; }
  int MinTopBlobs() const override { return 1; }
  int MaxTopBlobs() const override { return 2; }

  int64_t records() const override { return records_->size(); }
  int batch_size() const override { return data_param().batch_size(); }
  void Seek(int64_t batch) override { batch_ = batch; }
  void Shorten(int rows) override { rows_ = rows; }

  void Adopt(const vector<ClassNames>& known, bool scored) override;
  // check(label) for each label in the source. An Error that it throws gets the label's place.
  void CheckLabels(const std::function<void(int)>& check);

 protected:
  void Forward_cpu(Blobs bottom, Blobs top) override;
  void Forward_gpu(Blobs bottom, Blobs top) override;
  void Backward_cpu(Blobs, const vector<bool>&, Blobs) override {}

 private:
  const DataParameter& data_param() const { return this->layer_param_.data_param(); }
  void Open();
  void NumberLabelsAs(const ClassNames& names);
  int Label(int stored) const;
  vector<int64_t> NextBatch();
  void RequireShape(const Datum& datum) const;
  int64_t RecordAt(int row);
  void RequireMixedClasses() const;

  std::optional<LmdbRecords> records_;
  std::optional<Transform<Dtype>> transform_;
  std::unique_ptr<gpu::Records<Dtype>> on_gpu_;
  vector<int> shape_, sent_shape_;  // of a row: in this batch, and on the GPU
  ClassNames names_;
  std::optional<ClassMap> class_map_;
  map<int, int64_t> first_with_label_;
  int64_t batch_ = 0;
  int rows_ = 0;
  Shuffle order_;
};

}  // namespace caffe
