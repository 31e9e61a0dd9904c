// Upstream's classification layers index memory by their labels unchecked. These check first.
#pragma once

#include "engine/data/data_layer.hpp"
#include "engine/hooks/finite.hpp"

namespace caffe {

// A layer that takes class labels as its second bottom.
template <typename Dtype>
class TakesLabels {
 public:
  virtual ~TakesLabels() = default;
  virtual void RequireLabel(Dtype label, const vector<Blob<Dtype>*>& bottom) const = 0;
};

template <template <typename> class Stock, typename Dtype>
class CheckedLabels : public Stock<Dtype>, public TakesLabels<Dtype> {
 public:
  using Blobs = const vector<Blob<Dtype>*>&;

  explicit CheckedLabels(const LayerParameter& param) : Stock<Dtype>(param) {
    const string& type = param.type();
    if (type == "Accuracy" && param.accuracy_param().has_ignore_label())
      ignored_ = param.accuracy_param().ignore_label();
    if ((type == "SoftmaxWithLoss" || type == "InfogainLoss") &&
        param.loss_param().has_ignore_label())
      ignored_ = param.loss_param().ignore_label();
  }

  void RequireLabel(Dtype label, Blobs bottom) const final {
    if (ignored_ && label == *ignored_) return;
    const int classes = bottom[0]->count() / std::max(1, bottom[1]->count());
    REQUIRE(label >= 0 && label < classes && label == std::floor(label))
        << "label " << label << " is not one of the classes 0 to " << classes - 1 << "."
        << (label == -1 ? " Records without a label, or of a class that training lacks, have -1."
                        : "");
  }

 protected:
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
    if (this->layer_param_.type() == "Accuracy") {
      REQUIRE(IsFinite(*bottom[0])) << "the scores hold NaN or infinity.";
    }
    std::for_each_n(bottom[1]->cpu_data(), bottom[1]->count(),
                    [&](Dtype label) { RequireLabel(label, bottom); });
  }

  std::optional<int> ignored_;
};

// Before the first batch: holds every label of each data layer to the layers that take it.
template <typename Dtype>
void RequireStoredLabels(const Net<Dtype>& net) {
  map<const Blob<Dtype>*, DataLayer<Dtype>*> origins;
  for (size_t i = 0; i < net.layers().size(); ++i) {
    Layer<Dtype>* layer = net.layers()[i].get();
    const auto &bottom = net.bottom_vecs()[i], &top = net.top_vecs()[i];
    const auto* taker = dynamic_cast<TakesLabels<Dtype>*>(layer);
    if (DataLayer<Dtype>* origin = taker ? origins[bottom[1]] : nullptr) {
      InLayer(net.layer_names()[i],
              [&] { origin->CheckLabels([&](int label) { taker->RequireLabel(label, bottom); }); });
    }
    for (const Blob<Dtype>* blob : top)
      origins[blob] = layer->layer_param().type() == "Split" ? origins[bottom[0]] : nullptr;
    if (top.size() == 2 && bottom.empty()) origins[top[1]] = dynamic_cast<DataLayer<Dtype>*>(layer);
  }
}

}  // namespace caffe
