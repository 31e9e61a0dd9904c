// Upstream's classification layers index memory by their labels unchecked. These check first.
#pragma once

#include "caffe/layer.hpp"
#include "engine/core/finite.hpp"

namespace caffe {

template <typename Dtype>
void RequireLabels(const Blob<Dtype>& labels, int classes, std::optional<int> ignored = {}) {
  std::for_each_n(labels.cpu_data(), labels.count(), [&](Dtype label) {
    if (ignored && label == *ignored) return;
    REQUIRE(label >= 0 && label < classes && label == std::floor(label))
        << "label " << label << " is not one of the classes 0 to " << classes - 1 << "."
        << (label == -1 ? " Records without a label, or of a class that training lacks, have -1."
                        : "");
  });
}

template <template <typename> class Stock, typename Dtype>
class CheckedLabels : public Stock<Dtype> {
 public:
  using Stock<Dtype>::Stock;

 protected:
  using Blobs = const vector<Blob<Dtype>*>&;

  void Forward_cpu(Blobs bottom, Blobs top) override {
    Check(bottom);
    Stock<Dtype>::Forward_cpu(bottom, top);
  }
  void Forward_gpu(Blobs bottom, Blobs top) override {
    Check(bottom);
    Stock<Dtype>::Forward_gpu(bottom, top);
  }

 private:
  void Check(Blobs bottom) const {
    const LayerParameter& param = this->layer_param_;
    const string& type = param.type();
    std::optional<int> ignored;
    if (type == "Accuracy") {
      REQUIRE(IsFinite(*bottom[0])) << "the scores hold NaN or infinity.";
      if (param.accuracy_param().has_ignore_label())
        ignored = param.accuracy_param().ignore_label();
    } else if (type == "SoftmaxWithLoss" || type == "InfogainLoss") {
      if (param.loss_param().has_ignore_label()) ignored = param.loss_param().ignore_label();
    }
    RequireLabels(*bottom[1], bottom[0]->count() / std::max(1, bottom[1]->count()), ignored);
  }
};

}  // namespace caffe
