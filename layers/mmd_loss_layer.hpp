// MMDLoss: multi-kernel maximum mean discrepancy (C2DAN, equations 1-5).
//
// Bottoms: source and target features, ns x ... and nt x ..., flattened per row. Top: a scalar.
// mmd_batch.hpp has the sum and its gradient. The weights W sum to 0, so k(d) - k(0) may stand for
// k(d), and does.
#pragma once

#include "engine/base/gpu_recording.hpp"
#include "engine/base/run.hpp"
#include "layers/mmd_batch.hpp"

namespace caffe {

template <typename Dtype>
class MMDLossLayer : public DeviceLayer<MMDLossLayer, Dtype>, public Stateful {
 public:
  using Blobs = const vector<Blob<Dtype>*>&;
  using DeviceLayer<MMDLossLayer, Dtype>::DeviceLayer;

  const char* type() const override { return "MMDLoss"; }
  int ExactNumBottomBlobs() const override { return 2; }
  int ExactNumTopBlobs() const override { return 1; }
  bool AutoTopBlobs() const override { return true; }

  void LayerSetUp(Blobs, Blobs top) override {
    const MMDParameter& param = options();
    const Dtype beta = param.kernel_weights() == param.SUM ? 1 : Dtype(1) / param.kernel_num();
    batch_.SetKernels(param.kernel_num(), param.kernel_mul(), beta);
    REQUIRE(param.learn_interval() > 0) << "learn_interval is " << param.learn_interval() << ".";
    this->WeighTopsByDefault(top);
  }

  void Reshape(Blobs bottom, Blobs top) override {
    batch_.Reshape(*bottom[0], *bottom[1]);
    top[0]->Reshape(vector<int>());
  }

  vector<double> SaveState() override { return batch_.SaveState(); }
  void LoadState(const vector<double>& values) override { batch_.LoadState(values); }

  template <typename Device>
  void ForwardOn(Blobs bottom, Blobs top) {
    if (is_linear() || options().kernel_weights() == MMDParameter::LEARNED)
      return Compare<Device>(bottom, top);  // It draws anew.
    Device::Repeat(&forward_,
                   KeyOf<Device>({Device::data(bottom[0]), Device::data(bottom[1]),
                                  Device::mutable_data(top[0])}),
                   [&] { Compare<Device>(bottom, top); });
  }

  template <typename Device>
  void BackwardOn(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
    const auto out = mmd::Diffs<Device>(bottom, propagate_down);
    const Dtype* loss_weight = Device::diff(top[0]);
    Device::Repeat(&backward_, KeyOf<Device>({out[0], out[1], loss_weight}),
                   [&] { batch_.template Differentiate<Device>(loss_weight, out); });
  }

  // The steps below are public because CUDA lambdas may not stand in private functions.

  template <typename Device>
  void Compare(Blobs bottom, Blobs top) {
    const bool learned = options().kernel_weights() == MMDParameter::LEARNED;
    batch_.template Centre<Device>(bottom[0], bottom[1]);
    batch_.template MeasureDistances<Device>(options().fix_gamma(),
                                             options().bandwidth() == MMDParameter::MEDIAN);
    if (learned || is_linear()) batch_.template DrawQuadruples<Device>();
    if (is_linear()) batch_.template WeighDrawnPairs<Device>();
    if (learned) LearnKernelWeights<Device>();
    Dtype* loss = Device::mutable_data(top[0]);
    const bool doubling = options().kernel_num() == 5 && options().kernel_mul() == 2;
    if (is_linear()) {
      doubling ? SumKernels<Device, true, true>(loss) : SumKernels<Device, false, true>(loss);
    } else {
      doubling ? SumKernels<Device, true, false>(loss) : SumKernels<Device, false, false>(loss);
    }
  }

  // Adds this batch's MMD per kernel, and the covariance of the kernels' terms, to the state.
  template <typename Device>
  void LearnKernelWeights() {
    const int n = batch_.rows(), count = batch_.quadruples(), kernels = options().kernel_num(),
              interval = options().learn_interval();
    const mmd::State<Dtype> state = batch_.template StateOn<Device>();
    const Dtype *d = Device::data(&batch_.distances_), *w = Device::data(&batch_.pairs_);
    const int* drawn = Device::data(&batch_.quadruples_);
    Dtype* terms = Device::mutable_data(&batch_.per_row_);
    const bool linear = is_linear();
    const mmd::AllPairs<Dtype> all_pairs = AllPairs();
    Device::RowSums(kernels * n, n, terms, [=] KERNEL(int row, int j) {
      const int pair = row % n * n + j;
      return (linear ? w[pair] : all_pairs(row % n, j)) * (state.Kernel(row / n, d[pair]) - 1);
    });
    Device::Each(kernels, n, [=] KERNEL(int u) {
      for (int i = 0; i < n; ++i) state.discrepancies()[u] += terms[u * n + i];
    });
    Device::Grid(kernels, count, [=] KERNEL(int u, int index) {
      const int* q = drawn + 4 * index;
      terms[u * n + index] =
          state.Kernel(u, d[q[0] * n + q[1]]) + state.Kernel(u, d[q[2] * n + q[3]]) -
          state.Kernel(u, d[q[0] * n + q[3]]) - state.Kernel(u, d[q[1] * n + q[2]]);
    });
    Device::Each(kernels * kernels, count, [=] KERNEL(int i) {
      state.covariances()[i] +=
          mmd::Covariance(terms + i / kernels * n, terms + i % kernels * n, count);
    });
    Device::Each(1, 1, [=] KERNEL(int) { state.EndBatch(interval); });
    clock_.Tick();
    if (clock_.passes() % interval) return;
    const vector<double> values = batch_.SaveState();  // On a GPU, this waits.
    const double* betas = mmd::State<const double>{values.data(), kernels}.betas();
    std::ostringstream text;
    for (int u = 0; u < kernels; ++u) text << " " << betas[u];
    LOG(INFO) << "    Kernel weights of " << this->layer_param_.name() << ":" << text.str();
  }

  // Sums the loss, and leaves A in pairs_.
  template <typename Device, bool kDoubling, bool kLinear>
  void SumKernels(Dtype* loss) {
    const int n = batch_.rows();
    const mmd::State<Dtype> state = batch_.template StateOn<Device>();
    const Dtype* d = Device::data(&batch_.distances_);
    Dtype *a = Device::mutable_data(&batch_.pairs_), *sums = Device::mutable_data(&batch_.per_row_);
    const mmd::AllPairs<Dtype> all_pairs = AllPairs();
    Device::RowSums(n, n, sums, [=] KERNEL(int i, int j) {
      const mmd::Mixture<Dtype> k = state.template Mix<kDoubling ? 5 : 0>(d[i * n + j]);
      const Dtype weight = kLinear ? a[i * n + j] : all_pairs(i, j);
      a[i * n + j] = weight * k.slope;
      return weight * k.value;
    });
    Device::RowSums(1, n, loss, [=] KERNEL(int, int i) { return sums[i]; });
  }

 private:
  const MMDParameter& options() const { return this->layer_param_.mmd_param(); }
  bool is_linear() const { return options().estimator() == MMDParameter::LINEAR; }
  mmd::AllPairs<Dtype> AllPairs() const {
    return batch_.WeightsOfAll(options().estimator() == MMDParameter::UNBIASED);
  }

  // All that a pass depends on, given the arrays that it shares with the net.
  template <typename Device>
  gpu::Recording::Key KeyOf(vector<const void*> arrays) {
    auto& b = batch_;
    for (Blob<Dtype>* own : {&b.centred_, &b.distances_, &b.pairs_, &b.per_row_, &b.state_})
      arrays.push_back(Device::mutable_data(own));
    return {arrays, {b.sources_, b.targets_, b.width_}};
  }

  mmd::Batch<Dtype> batch_;
  gpu::Recording forward_, backward_;
  Clock clock_;
};

}  // namespace caffe
