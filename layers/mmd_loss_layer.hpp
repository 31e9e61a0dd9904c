// MMDLoss: multi-kernel maximum mean discrepancy (C2DAN, equations 1-5).
//
// Bottoms: source and target features, ns x ... and nt x ..., flattened per row. Top: a scalar.
// Every estimator is a weighted sum over the pairs of the pooled batch z:
//
//   loss = sum_ij W_ij k(d_ij),   d_ij = |z_i - z_j|^2,   k(d) = sum_u beta_u exp(-d gamma_u)
//   dloss/dz = 4 (diag(A 1) - A) z,   A_ij = W_ij k'(d_ij)
//
// with gamma_u = kernel_mul^(u - kernel_num / 2) / bandwidth. The bandwidth and beta are constants
// in the backward pass. The weights W sum to 0, so k(d) - k(0) may stand for k(d), and does.
#pragma once

#include <limits>

#include "engine/base/gpu_recording.hpp"
#include "engine/base/run.hpp"
#include "layers/device_layer.hpp"
#include "layers/mmd_kernels.hpp"

namespace caffe {

template <typename Dtype>
class MMDLossLayer : public DeviceLayer<MMDLossLayer, Dtype>, public Stateful {
 public:
  using Blobs = const vector<Blob<Dtype>*>&;
  using DeviceLayer<MMDLossLayer, Dtype>::DeviceLayer;
  static constexpr int kMaxRows = 16384;  // Two matrices of this many rows squared are held.

  const char* type() const override { return "MMDLoss"; }
  int ExactNumBottomBlobs() const override { return 2; }
  int ExactNumTopBlobs() const override { return 1; }
  bool AutoTopBlobs() const override { return true; }

  void LayerSetUp(Blobs, Blobs top) override {
    const MMDParameter& param = options();
    const int kernels = param.kernel_num();
    REQUIRE(kernels >= 1 && kernels <= mmd::kMaxKernels)
        << "kernel_num is " << kernels << "; it must be from 1 to " << mmd::kMaxKernels << ".";
    REQUIRE(param.kernel_mul() > 0 &&
            std::isnormal(std::pow(param.kernel_mul(), float(kernels / 2))))
        << "kernel_mul is " << param.kernel_mul()
        << "; it must be positive, with powers that fit a float.";
    REQUIRE(param.learn_interval() > 0) << "learn_interval is " << param.learn_interval() << ".";
    this->WeighTopsByDefault(top);
    state_.Reshape({mmd::State<Dtype>::Size(kernels)});
    const mmd::State<Dtype> state{state_.mutable_cpu_data(), kernels};
    for (int u = 0; u < kernels; ++u) {
      state.multiples()[u] = std::pow(Dtype(param.kernel_mul()), u - kernels / 2);
      state.betas()[u] = param.kernel_weights() == param.SUM ? 1 : Dtype(1) / kernels;
    }
  }

  void Reshape(Blobs bottom, Blobs top) override {
    sources_ = bottom[0]->shape(0);
    targets_ = bottom[1]->shape(0);
    width_ = bottom[0]->count(1);
    REQUIRE(sources_ >= 2 && targets_ >= 2) << "MMD needs two rows or more from each domain, not "
                                            << sources_ << " and " << targets_ << ".";
    REQUIRE(int64_t(sources_) + targets_ <= kMaxRows)
        << "MMD takes at most " << kMaxRows << " rows, not " << sources_ << " + " << targets_
        << ".";
    REQUIRE(width_ > 0 && width_ == bottom[1]->count(1))
        << "source rows have " << width_ << " values and target rows " << bottom[1]->count(1)
        << ".";
    centred_.Reshape({rows(), width_});
    distances_.Reshape({rows(), rows()});
    pairs_.Reshape({rows(), rows()});
    per_row_.Reshape({std::max(2, options().kernel_num()), rows()});
    quadruples_.Reshape({quadruples(), 4});
    top[0]->Reshape(vector<int>());
  }

  vector<double> SaveState() override {
    return {state_.cpu_data(), state_.cpu_data() + state_.count()};
  }
  void LoadState(const vector<double>& values) override {
    REQUIRE(values.size() == size_t(state_.count())) << "the snapshot has another kernel_num.";
    std::copy(values.begin(), values.end(), state_.mutable_cpu_data());
  }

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
    const auto diff = [&](int side) {
      return propagate_down[side] ? Device::mutable_diff(bottom[side]) : nullptr;
    };
    Dtype* const out[] = {diff(0), diff(1)};
    const Dtype* loss_weight = Device::diff(top[0]);
    Device::Repeat(&backward_, KeyOf<Device>({out[0], out[1], loss_weight}),
                   [&] { Differentiate<Device>(loss_weight, out); });
  }

  // The steps below are public because CUDA lambdas may not stand in private functions.

  template <typename Device>
  void Compare(Blobs bottom, Blobs top) {
    const bool learned = options().kernel_weights() == MMDParameter::LEARNED;
    Centre<Device>(bottom);
    MeasureDistances<Device>();
    if (learned || is_linear()) DrawQuadruples<Device>();
    if (is_linear()) WeighDrawnPairs<Device>();
    if (learned) LearnKernelWeights<Device>();
    Dtype* loss = Device::mutable_data(top[0]);
    const bool doubling = options().kernel_num() == 5 && options().kernel_mul() == 2;
    if (is_linear()) {
      doubling ? SumKernels<Device, true, true>(loss) : SumKernels<Device, false, true>(loss);
    } else {
      doubling ? SumKernels<Device, true, false>(loss) : SumKernels<Device, false, false>(loss);
    }
  }

  template <typename Device>
  void Differentiate(const Dtype* loss_weight, Dtype* const* out) {
    const int n = rows();
    const Dtype* a = Device::data(&pairs_);
    Dtype* factors = Device::mutable_data(&distances_);  // 4 (diag(A 1) - A), weighted
    Device::template Reduce<Dtype>(
        n, n,
        [=] KERNEL(int i, int j) { return factors[i * n + j] = -4 * *loss_weight * a[i * n + j]; },
        [=] KERNEL(int i, Dtype sum) { factors[i * n + i] = -sum; });
    for (int side = 0; side < 2; ++side) {
      if (!out[side]) continue;
      Device::Gemm(false, false, side ? targets_ : sources_, width_, n,
                   factors + side * sources_ * n, Device::data(&centred_), false, out[side]);
    }
  }

  // Distances through dot products lose digits far from the origin, so it moves to the median of
  // three rows. One outlier cannot drag that away, and identical rows become exactly 0.
  template <typename Device>
  void Centre(Blobs bottom) {
    const int width = width_;
    const Dtype *a = Device::data(bottom[0]), *b = Device::data(bottom[1]);
    const Dtype* c = sources_ > targets_ ? a + sources_ / 2 * width : b + targets_ / 2 * width;
    const int sources = sources_;
    Dtype* z = Device::mutable_data(&centred_);
    Device::Grid(rows(), width, [=] KERNEL(int i, int k) {
      const Dtype* x = i < sources ? a + i * width : b + (i - sources) * width;
      z[i * width + k] = x[k] - mmd::MedianOfThree(a[k], b[k], c[k]);
    });
  }

  // Fills distances_, and sets the bandwidth.
  template <typename Device>
  void MeasureDistances() {
    const int n = rows();
    Dtype *d = Device::mutable_data(&distances_), *norms = Device::mutable_data(&per_row_),
          *sums = norms + n;
    Device::Gram(n, width_, Device::data(&centred_), d);
    Device::Each(n, 1, [=] KERNEL(int i) { norms[i] = d[i * n + i]; });
    const Dtype noise =
        16 * std::numeric_limits<Dtype>::epsilon();  // Below it, two rows are equal.
    Device::RowSums(n, n, sums, [=] KERNEL(int i, int j) {
      const Dtype size = norms[i] + norms[j], distance = size - 2 * d[i * n + j];
      return d[i * n + j] = distance < noise * size ? 0 : distance;
    });
    const mmd::State<Dtype> state = StateOn<Device>();
    const Dtype pair_share = Dtype(1) / n / (n - 1);
    const bool fixed = options().fix_gamma(),
               median = options().bandwidth() == MMDParameter::MEDIAN;
    Dtype* mean = norms;
    Device::template Reduce<Dtype>(
        1, n, [=] KERNEL(int, int i) { return sums[i] * pair_share; },
        [=] KERNEL(int, Dtype sum) {
          *mean = sum;
          if (!median) state.SetBandwidth(sum, fixed);
        });
    if (!median) return;
    Device::MedianPair(n, d, mean, [=] KERNEL(Dtype middle) {
      state.SetBandwidth(middle > 0 ? middle : *mean, fixed);
    });
  }

  template <typename Device>
  void DrawQuadruples() {
    const uint64_t key = RandomKey();
    const int sources = sources_, targets = targets_;
    int* drawn = Device::mutable_data(&quadruples_);
    Device::Each(quadruples(), 4, [=] KERNEL(int q) {
      mmd::DrawQuadruple(key, q, sources, targets, drawn + 4 * q);
    });
  }

  // pairs_ = W
  template <typename Device>
  void WeighDrawnPairs() {
    const int n = rows(), sources = sources_, count = quadruples();
    Dtype* w = Device::mutable_data(&pairs_);
    Device::Map(n * n, [=] KERNEL(int64_t i) { w[i] = 0; });
    // k(s1, s2) + k(t1, t2) - k(s1, t2) - k(s2, t1). Each row gathers its own pairs, so none are
    // shared.
    const int* drawn = Device::data(&quadruples_);
    const Dtype half = Dtype(0.5) / count;
    Device::Each(n, count, [=] KERNEL(int i) {
      const int first = i < sources ? 0 : 2;
      for (const int* q = drawn; q < drawn + 4 * count; q += 4) {
        if (q[first] != i && q[first + 1] != i) continue;
        const int place = first + (q[first] != i);
        w[i * n + q[place ^ 1]] += half;
        w[i * n + q[3 - place]] -= half;
      }
    });
  }

  // Adds this batch's MMD per kernel, and the covariance of the kernels' terms, to the state.
  template <typename Device>
  void LearnKernelWeights() {
    const int n = rows(), count = quadruples(), kernels = options().kernel_num(),
              interval = options().learn_interval();
    const mmd::State<Dtype> state = StateOn<Device>();
    const Dtype *d = Device::data(&distances_), *w = Device::data(&pairs_);
    const int* drawn = Device::data(&quadruples_);
    Dtype* terms = Device::mutable_data(&per_row_);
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
  }

  // Sums the loss, and leaves A in pairs_.
  template <typename Device, bool kDoubling, bool kLinear>
  void SumKernels(Dtype* loss) {
    const int n = rows();
    const mmd::State<Dtype> state = StateOn<Device>();
    const Dtype* d = Device::data(&distances_);
    Dtype *a = Device::mutable_data(&pairs_), *sums = Device::mutable_data(&per_row_);
    const mmd::AllPairs<Dtype> all_pairs = AllPairs();
    Device::RowSums(n, n, sums, [=] KERNEL(int i, int j) {
      const mmd::Mixture<Dtype> k = state.template Mix<kDoubling>(d[i * n + j]);
      const Dtype weight = kLinear ? a[i * n + j] : all_pairs(i, j);
      a[i * n + j] = weight * k.slope;
      return weight * k.value;
    });
    Device::RowSums(1, n, loss, [=] KERNEL(int, int i) { return sums[i]; });
  }

 private:
  const MMDParameter& options() const { return this->layer_param_.mmd_param(); }
  int rows() const { return sources_ + targets_; }
  bool is_linear() const { return options().estimator() == MMDParameter::LINEAR; }
  mmd::AllPairs<Dtype> AllPairs() const {
    const int unbiased = options().estimator() == MMDParameter::UNBIASED;
    return {sources_, Dtype(1) / sources_ / (sources_ - unbiased),
            Dtype(1) / targets_ / (targets_ - unbiased), Dtype(-1) / sources_ / targets_};
  }
  int quadruples() const { return std::max(sources_, targets_); }
  template <typename Device>
  mmd::State<Dtype> StateOn() {
    return {Device::mutable_data(&state_), options().kernel_num()};
  }

  // All that a pass depends on, given the arrays that it shares with the net.
  template <typename Device>
  gpu::Recording::Key KeyOf(vector<const void*> arrays) {
    for (Blob<Dtype>* own : {&centred_, &distances_, &pairs_, &per_row_, &state_})
      arrays.push_back(Device::mutable_data(own));
    return {arrays, {sources_, targets_, width_}};
  }

  gpu::Recording forward_, backward_;
  int sources_ = 0, targets_ = 0, width_ = 0;
  Blob<Dtype> centred_, distances_, pairs_, per_row_, state_;
  Blob<int> quadruples_;
};

}  // namespace caffe
