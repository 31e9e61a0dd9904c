#include "engine/hooks/test_pass.hpp"

#include "engine/hooks/events.hpp"

namespace caffe {

template <typename Dtype>
TestPass<Dtype>::TestPass(Net<Dtype>* net, int batches, bool whole_set)
    : net_(net), batches_(batches), outputs_(net->num_outputs()) {
  REQUIRE(batches >= 0) << "The number of test iterations is " << batches << ".";
  for (const auto& layer : net->layers()) {
    if (auto* source = dynamic_cast<RecordSource*>(layer.get())) sources_.push_back(source);
  }
  if (sources_.empty()) return;
  in_step_ = true;
  for (RecordSource* source : sources_) {
    source->Seek(0);
    in_step_ &= source->records() == sources_[0]->records() &&
                source->batch_size() == sources_[0]->batch_size();
  }
  REQUIRE(in_step_ || !whole_set)
      << "The net's data layers differ in size or batch size, so say how many -iterations to run.";
  if (!in_step_) return;
  const int needed = (sources_[0]->records() - 1) / sources_[0]->batch_size() + 1;
  batches_ = whole_set ? needed : std::min(batches, needed);
}

template <typename Dtype>
TestPass<Dtype>::~TestPass() {
  for (RecordSource* source : sources_) source->Shorten(source->batch_size());
}

template <typename Dtype>
void TestPass<Dtype>::ShortenBatch(int rows) {
  for (RecordSource* source : sources_) source->Shorten(rows);
  try {
    net_->Reshape();
  } catch (const Error& error) {
    LOG(FATAL) << "The last batch has " << rows << " records, which this net does not fit. Use a "
               << "batch size that divides " << sources_[0]->records() << ". " << error.what();
  }
}

// How many samples stand behind each value of an output. Accuracy leaves out ignored labels, and
// its second top has a value per class.
template <typename Dtype>
vector<double> TestPass<Dtype>::Counts(int output, int rows) const {
  const Blob<Dtype>* blob = net_->output_blobs()[output];
  vector<double> counts(blob->count(), rows);
  for (size_t i = 0; i < net_->layers().size(); ++i) {
    const LayerParameter& param = net_->layers()[i]->layer_param();
    const auto& tops = net_->top_vecs()[i];
    if (param.type() != "Accuracy" || (blob != tops.front() && blob != tops.back())) continue;
    const AccuracyParameter& accuracy = param.accuracy_param();
    const Blob<Dtype>& labels = *net_->bottom_vecs()[i][1];
    counts.assign(counts.size(), 0);
    std::for_each_n(labels.cpu_data(), labels.count(), [&](int label) {
      if (accuracy.has_ignore_label() && label == accuracy.ignore_label()) return;
      ++counts[blob == tops.front() ? 0 : label];
    });
  }
  return counts;
}

template <typename Dtype>
const vector<Blob<Dtype>*>& TestPass<Dtype>::Forward() {
  int rows = sources_.empty() ? 1 : sources_[0]->batch_size();
  if (in_step_ && scored_ + rows > sources_[0]->records()) {
    rows = sources_[0]->records() - scored_;
    ShortenBatch(rows);
  }
  Dtype loss;
  const vector<Blob<Dtype>*>& blobs = net_->Forward(&loss);
  loss_.Add(loss, rows);
  scored_ += rows;
  for (size_t j = 0; j < blobs.size(); ++j) {
    const vector<double> counts = Counts(j, rows);
    outputs_[j].resize(std::max(outputs_[j].size(), counts.size()));
    for (size_t k = 0; k < counts.size(); ++k) {
      outputs_[j][k].Add(blobs[j]->cpu_data()[k], counts[k]);
    }
  }
  return blobs;
}

template <typename Dtype>
vector<string> TestPass<Dtype>::Report(int iteration) const {
  if (!sources_.empty()) {
    LOG(INFO) << "Scored " << scored_ << " of " << sources_[0]->records() << " records.";
  }
  vector<string> lines;
  Event event = events::At(iteration, Event::TEST);
  for (size_t j = 0; j < outputs_.size(); ++j) {
    const int blob = net_->output_blob_indices()[j];
    const Dtype weight = net_->blob_loss_weights()[blob];
    for (const Mean& mean : outputs_[j]) {
      ostringstream line;
      line << net_->blob_names()[blob] << " = " << mean.value();
      if (weight) line << " (* " << weight << " = " << weight * mean.value() << " loss)";
      lines.push_back(line.str());
      if (outputs_[j].size() == 1)
        (*event.mutable_outputs())[net_->blob_names()[blob]] = mean.value();
    }
  }
  events::Report(event);
  return lines;
}

INSTANTIATE_CLASS(TestPass);

}  // namespace caffe
