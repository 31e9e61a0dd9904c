// One test of a net, for solvers and `caffe test` alike. It starts at the first record, scores no
// record twice, and weights each batch's outputs by the records behind them.
#pragma once

#include "caffe/net.hpp"
#include "engine/base/run.hpp"

namespace caffe {

template <typename Dtype>
class TestPass {
 public:
  // At most `batches` batches; with `whole_set`, as many as the net's records fill, if it has any.
  TestPass(Net<Dtype>* net, int batches, bool whole_set = false);
  ~TestPass();

  int batches() const { return batches_; }
  const vector<Blob<Dtype>*>& Forward();
  Dtype loss() const { return loss_.value(); }
  // Logs how many records were scored, and returns "name = value" for each output value.
  vector<string> Report(int iteration = 0) const;

 private:
  struct Mean {
    void Add(double value, double count) { sum += value * count, total += count; }
    double value() const { return total ? sum / total : 0; }
    double sum = 0, total = 0;
  };

  void ShortenBatch(int rows);
  vector<double> Counts(int output, int rows) const;

  Net<Dtype>* net_;
  vector<RecordSource*> sources_;
  bool in_step_ = false;  // There are sources, and all have the same size and batch size.
  int batches_;
  int64_t scored_ = 0;
  Mean loss_;
  vector<vector<Mean>> outputs_;
};

}  // namespace caffe
