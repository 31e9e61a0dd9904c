// EntropyLoss: the mean over samples of H = -sum_c p_c log p_c (C2DAN, equation 10).
//
// Bottom: N x classes x ..., probabilities or, with from_logits, logits. A second bottom (labels,
// in prototxts for the original DAN code) is never read. Top: a scalar, times the schedule's
// factor.
//
//   dH/dp_c = -(log p_c + 1), or 0 where p_c < threshold        dH/dlogit_c = -p_c (log p_c + H)
#pragma once

#include <limits>

#include "engine/base/run.hpp"
#include "layers/device_layer.hpp"

namespace caffe {

template <typename Dtype>
class EntropyLossLayer : public DeviceLayer<EntropyLossLayer, Dtype> {
 public:
  using Blobs = const vector<Blob<Dtype>*>&;
  using DeviceLayer<EntropyLossLayer, Dtype>::DeviceLayer;

  const char* type() const override { return "EntropyLoss"; }
  int MinBottomBlobs() const override { return 1; }
  int MaxBottomBlobs() const override { return 2; }
  int ExactNumTopBlobs() const override { return 1; }
  bool AutoTopBlobs() const override { return true; }
  bool AllowForceBackward(int bottom) const override { return bottom == 0; }

  void LayerSetUp(Blobs, Blobs top) override {
    REQUIRE(options().ramp_iter() >= 0) << "ramp_iter is " << options().ramp_iter() << ".";
    this->WeighTopsByDefault(top);
  }

  void Reshape(Blobs bottom, Blobs top) override {
    REQUIRE(bottom[0]->num_axes() >= 2 && bottom[0]->count() > 0)
        << "the bottom must be samples x classes, not " << bottom[0]->shape_string() << ".";
    slopes_.ReshapeLike(*bottom[0]);
    entropies_.Reshape({bottom[0]->count() / bottom[0]->shape(1)});
    top[0]->Reshape(vector<int>());
  }

  template <typename Device>
  void ForwardOn(Blobs bottom, Blobs top) {
    clock_.Tick();
    const int samples = entropies_.count(), classes = bottom[0]->shape(1),
              step = bottom[0]->count(2);
    const bool from_logits = options().from_logits();
    const Dtype threshold = options().threshold(), tiny = std::numeric_limits<Dtype>::min();
    const Dtype* input = Device::data(bottom[0]);
    for (int i = 0; Device::kIsHost && !from_logits && i < slopes_.count(); ++i) {
      REQUIRE(!(input[i] < 0 || input[i] > 1.001))
          << input[i] << " is not a probability. For logits, set from_logits.";
    }
    Dtype *slopes = Device::mutable_data(&slopes_), *entropies = Device::mutable_data(&entropies_);
    Device::Each(samples, 16 * classes, [=] KERNEL(int sample) {
      const int first = sample / step * classes * step + sample % step,
                end = first + classes * step;
      Dtype entropy = 0;
      if (from_logits) {
        Dtype largest = input[first], total = 0;
        for (int i = first; i < end; i += step) largest = input[i] > largest ? input[i] : largest;
        for (int i = first; i < end; i += step) total += slopes[i] = Exp(input[i] - largest);
        const Dtype log_total = std::log(total);
        for (int i = first; i < end; i += step)
          entropy -= slopes[i] / total * (input[i] - largest - log_total);
        for (int i = first; i < end; i += step)
          slopes[i] *= -(input[i] - largest - log_total + entropy) / total;
      } else {
        for (int i = first; i < end; i += step) {
          // On the GPU, what is no probability stops the solver through NaN, without a wait.
          const Dtype p = input[i], log_p = std::log(p == 0 ? tiny : p > Dtype(1.001) ? -p : p);
          entropy -= p * log_p;
          slopes[i] = p < threshold ? 0 : -(log_p + 1);
        }
      }
      entropies[sample] = entropy;
    });
    const Dtype share = Share();
    Device::RowSums(1, samples, Device::mutable_data(top[0]),
                    [=] KERNEL(int, int i) { return share * entropies[i]; });
  }

  template <typename Device>
  void BackwardOn(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
    if (!propagate_down[0]) return;
    const Dtype *loss_weight = Device::diff(top[0]), *slopes = Device::data(&slopes_),
                share = Share();
    Dtype* out = Device::mutable_diff(bottom[0]);
    Device::Grid(1, slopes_.count(),
                 [=] KERNEL(int, int i) { out[i] = *loss_weight * share * slopes[i]; });
  }

 private:
  const EntropyParameter& options() const { return this->layer_param_.entropy_param(); }

  // One sample's part in the loss at this iteration.
  Dtype Share() const {
    if (clock_.iteration() < options().iterations_num()) return 0;
    return (options().ramp_iter() ? Ramp(clock_.iteration(), options().ramp_iter(), 10) : 1.) /
           entropies_.count();
  }

  Clock clock_;
  Blob<Dtype> slopes_, entropies_;
};

}  // namespace caffe
