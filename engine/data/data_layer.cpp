#include "engine/data/data_layer.hpp"

#include <numeric>

#include "engine/core/parallel_for.hpp"
#include "engine/core/random.hpp"

namespace caffe {

template <typename Dtype>
void DataLayer<Dtype>::LayerSetUp(Blobs, Blobs top) {
  const DataParameter& param = data_param();
  rows_ = batch_size();
  REQUIRE(rows_ > 0) << "batch_size is " << param.batch_size() << ".";
  records_.emplace(param.source());
  LOG(INFO) << "Opened lmdb " << param.source() << " (" << records() << " records)";
  transform_.emplace(this->layer_param_.transform_param(), this->phase_);
  if (param.has_classes_from()) class_map_.emplace(param.source(), param.classes_from());
  if (this->phase_ == TRAIN && top.size() > 1 && !param.has_shuffle()) RequireMixedClasses();
}

// Looks at neighbouring records across the LMDB. In class order nearly all pairs share a label,
// far more often than the classes' sizes explain, and a batch holds few of the classes.
template <typename Dtype>
void DataLayer<Dtype>::RequireMixedClasses() const {
  if (records() <= 2 * int64_t(batch_size())) return;
  const int64_t pairs = std::min<int64_t>(records() - 1, 512);
  map<int, int> sizes;
  double alike = 0, by_chance = 0;
  Datum first, second;
  for (int64_t i = 0; i < pairs; ++i) {
    const int64_t index = i * (records() - 1) / pairs;
    records_->Read(index, &first);
    records_->Read(index + 1, &second);
    alike += first.label() == second.label();
    ++sizes[first.label()];
  }
  for (const auto& entry : sizes) by_chance += double(entry.second) * entry.second / pairs;
  constexpr double kEnoughEvidence = 10;
  const double unlike = pairs - alike, unlike_by_chance = pairs - by_chance;
  REQUIRE(unlike_by_chance < kEnoughEvidence || unlike > unlike_by_chance / 3)
      << records_->path()
      << " is stored in class order, which trains badly. Add 'shuffle: true' to "
      << "data_param, here and in any layer paired with it ('shuffle: false' keeps the order).";
}

template <typename Dtype>
int64_t DataLayer<Dtype>::RecordAt(int row) {
  int64_t position = batch_ * batch_size() + row;
  if (this->phase_ == TRAIN) position = position * Caffe::solver_count() + Caffe::solver_rank();
  if (!data_param().shuffle()) return position % records();
  const uint64_t stream = Draw(~Run::Get().seed, data_param().shuffle_stream());
  const uint64_t key = Draw(stream, position / records());
  if (order_.empty() || key != order_key_) {
    order_key_ = key;
    order_.resize(records());
    std::iota(order_.begin(), order_.end(), 0);
    for (int64_t i = records() - 1; i > 0; --i)
      std::swap(order_[i], order_[Draw(key, i) % (i + 1)]);
  }
  return order_[position % records()];
}

template <typename Dtype>
void DataLayer<Dtype>::Reshape(Blobs, Blobs top) {
  Datum first;
  records_->Read(RecordAt(0), &first);
  vector<int> shape = transform_->Shape(first);
  shape.insert(shape.begin(), rows_);
  top[0]->Reshape(shape);
  if (top.size() > 1) top[1]->Reshape({rows_});
}

template <typename Dtype>
void DataLayer<Dtype>::Forward_cpu(Blobs, Blobs top) {
  vector<int64_t> indices(rows_);
  for (int row = 0; row < rows_; ++row) indices[row] = RecordAt(row);
  const vector<int> shape(top[0]->shape().begin() + 1, top[0]->shape().end());
  const int64_t size = top[0]->count(1);
  top[0]->data()->Defer(nullptr);
  Dtype* data = static_cast<Dtype*>(top[0]->data()->host_buffer());
  Dtype* labels = top.size() > 1 ? top[1]->mutable_cpu_data() : nullptr;
  const uint64_t key = RandomKey();
  ShareOut(rows_, size, [&](int64_t begin, int64_t end) {
    Datum datum;
    for (int64_t row = begin; row < end; ++row) {
      records_->Read(indices[row], &datum);
      REQUIRE(transform_->Shape(datum) == shape)
          << "the records of " << records_->path() << " differ in size. Resize or crop them.";
      transform_->Apply(datum, Draw(key, row), data + row * size);
      if (labels) labels[row] = class_map_ ? (*class_map_)(datum.label()) : datum.label();
    }
  });
  ++batch_;
}

INSTANTIATE_CLASS(DataLayer);
REGISTER_LAYER_CLASS(Data);

}  // namespace caffe
