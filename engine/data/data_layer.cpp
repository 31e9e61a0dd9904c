#include "engine/data/data_layer.hpp"

#include "engine/data/image_data_layer.hpp"

namespace caffe {

template <typename Dtype>
void DataLayer<Dtype>::LayerSetUp(Blobs, Blobs top) {
  const DataParameter& param = data_param();
  rows_ = batch_size();
  REQUIRE(rows_ > 0) << "batch_size is " << param.batch_size() << ".";
  Open();
  transform_.emplace(this->layer_param_.transform_param(), this->phase_);
  if (top.size() == 1) return;
  names_ = ReadClassNames(records_->path());
  NumberLabelsAs(param.has_classes_from() ? ReadClassNames(param.classes_from()) : names_);
  if (this->phase_ == TRAIN && !param.has_shuffle()) RequireMixedClasses();
}

template <typename Dtype>
void DataLayer<Dtype>::Open() {
  const string& source = data_param().source();
  Datum first;
  if (this->layer_param_.type() != "ImageData") records_.emplace(source).Read(0, &first);
  if (!records_ || first.encoded()) {
    REQUIRE(decode_images) << source << " needs images decoded, which the Python package does.";
    records_.emplace(decode_images(this->layer_param_));
  }
  LOG(INFO) << "Opened lmdb " << records_->path() << " (" << records() << " records)";
}

template <typename Dtype>
void DataLayer<Dtype>::NumberLabelsAs(const ClassNames& names) {
  if (names != names_ || class_map_) class_map_.emplace(names_, names);
  if (this->phase_ != TRAIN) return;
  this->layer_param_.mutable_data_param()->mutable_class_name()->Clear();
  for (const string& name : names) this->layer_param_.mutable_data_param()->add_class_name(name);
}

template <typename Dtype>
void DataLayer<Dtype>::Adopt(const vector<ClassNames>& known, bool scored) {
  if (names_.empty() || known.empty() || data_param().has_classes_from()) return;
  const auto shared = [&](const ClassNames& names) { return ClassMap(names_, names).matches(); };
  const ClassNames& best =
      *std::max_element(known.begin(), known.end(),
                        [&](const auto& a, const auto& b) { return shared(a) < shared(b); });
  // Labels that are their own names stand, unless training renumbered such names.
  if (AreTheirLabels(names_) && (AreTheirLabels(best) || !shared(best))) return;
  REQUIRE(shared(best) || !scored)
      << data_param().source() << " shares no class name with the training data.";
  if (shared(best)) NumberLabelsAs(best);
}

// In training, a label of an unknown class is only wrong if a loss reads it.
template <typename Dtype>
int DataLayer<Dtype>::Label(int stored) const {
  if (!class_map_) return stored;
  const std::optional<int> label = (*class_map_)(stored);
  REQUIRE(label || (this->phase_ == TRAIN && !data_param().has_classes_from()))
      << data_param().source() << " has the class '" << class_map_->NameOf(stored)
      << "', which the training data lacks, or has in several spellings.";
  return label.value_or(-1);
}

template <typename Dtype>
void DataLayer<Dtype>::CheckLabels(const std::function<void(int)>& check) {
  // A label costs up to two pages from the disk. Past this size, only the batches are checked.
  constexpr int64_t kMostBytes = int64_t(16) << 30;
  const bool listed = this->layer_param_.type() == "ImageData";
  if (!listed && records() * int64_t(records_->bytes(0)) > kMostBytes) return;
  if (first_with_label_.empty()) first_with_label_ = records_->FirstWithEachLabel();
  map<int64_t, int> in_order;
  for (const auto& [label, record] : first_with_label_) in_order[record] = label;
  for (const auto& [record, stored] : in_order) {
    const int label = Label(stored);
    try {
      check(label);
    } catch (const Error& error) {
      const string key = records_->key(record);  // A list's records are keyed by their lines.
      const string place = listed ? "line " + std::to_string(std::stoll(key)) : "record " + key;
      LOG(FATAL) << data_param().source() << ", " << place << ": " << error.what();
    }
  }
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
      << data_param().source()
      << " is stored in class order, which trains badly. Set 'shuffle: true'. If other Data, "
         "ImageData or HDF5Data layers are paired with it row by row, give each of them and this "
         "one 'shuffle: true shuffle_stream: 1'. To keep the order, as a pairing with any other "
         "kind of layer needs, set 'shuffle: false'.";
}

template <typename Dtype>
int64_t DataLayer<Dtype>::RecordAt(int row) {
  const int64_t position = PositionOf(batch_, batch_size(), row, this->phase_);
  if (!data_param().shuffle()) return position % records();
  return order_.At(EpochKey(data_param().shuffle_stream(), position / records()), records(),
                   position % records());
}

template <typename Dtype>
void DataLayer<Dtype>::Reshape(Blobs, Blobs top) {
  Datum first;
  records_->Read(RecordAt(0), &first);
  vector<int> shape = shape_ = transform_->Shape(first);
  shape.insert(shape.begin(), rows_);
  top[0]->Reshape(shape);
  if (top.size() > 1) top[1]->Reshape({rows_});
}

template <typename Dtype>
vector<int64_t> DataLayer<Dtype>::NextBatch() {
  vector<int64_t> indices(rows_);
  for (int row = 0; row < rows_; ++row) indices[row] = RecordAt(row);
  ++batch_;
  return indices;
}

template <typename Dtype>
void DataLayer<Dtype>::RequireShape(const Datum& datum) const {
  REQUIRE(transform_->Shape(datum) == shape_)
      << "the records of " << data_param().source() << " differ in size. Resize or crop them.";
}

template <typename Dtype>
void DataLayer<Dtype>::Forward_cpu(Blobs, Blobs top) {
  top[0]->data()->Defer(nullptr);
  Dtype* data = static_cast<Dtype*>(top[0]->data()->host_buffer());
  Dtype* labels = top.size() > 1 ? top[1]->mutable_cpu_data() : nullptr;
  const uint64_t key = RandomKey();
  records_->ReadEach(NextBatch(), [&](size_t row, const Datum& datum) {
    RequireShape(datum);
    transform_->Apply(datum, Draw(key, row), data + row * top[0]->count(1));
    if (labels) labels[row] = Label(datum.label());
  });
}

// The labels stay readable on the host, where they are checked.
template <typename Dtype>
void DataLayer<Dtype>::Forward_gpu(Blobs, Blobs top) {
  if constexpr (kHasCuda) {
    if (!on_gpu_ || sent_shape_ != shape_) {
      on_gpu_.reset();  // Its records were checked against another shape.
      on_gpu_ = gpu::CreateRecords(*records_, *transform_);
      sent_shape_ = shape_;
    }
    const auto check = [&](const Datum& datum) { RequireShape(datum); };
    const vector<int> stored = on_gpu_->Fill(NextBatch(), RandomKey(), check, top[0]);
    if (top.size() == 1) return;
    Dtype* labels = top[1]->mutable_cpu_data();
    for (int row = 0; row < rows_; ++row) labels[row] = Label(stored[row]);
  }
}

INSTANTIATE_CLASS(DataLayer);
REGISTER_LAYER_CLASS(Data);
REGISTER_LAYER_CLASS(ImageData);

}  // namespace caffe
