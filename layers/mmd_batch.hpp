// The pooled batch z of two domains, under a mixture of Gaussian kernels. Every estimator of MMD is
// a weighted sum over its pairs:
//
//   loss = sum_ij W_ij k(d_ij),   d_ij = |z_i - z_j|^2,   k(d) = sum_u beta_u exp(-d gamma_u)
//   dloss/dz = 4 (diag(A 1) - A) z,   A_ij = W_ij k'(d_ij)
//
// with gamma_u = kernel_mul^(u - kernel_num / 2) / bandwidth. The bandwidth and beta are constants
// in the backward pass.
#pragma once

#include <array>
#include <limits>

#include "layers/mmd_kernels.hpp"

namespace caffe::mmd {

template <typename Dtype>
void RequireTwoDomains(const Blob<Dtype>& source, const Blob<Dtype>& target, const char* loss) {
  constexpr int kMaxRows = 16384;  // Matrices of this many rows squared are held.
  const int sources = source.shape(0), targets = target.shape(0);
  REQUIRE(sources >= 2 && targets >= 2) << loss << " needs two rows or more from each domain, not "
                                        << sources << " and " << targets << ".";
  REQUIRE(int64_t(sources) + targets <= kMaxRows)
      << loss << " takes at most " << kMaxRows << " rows, not " << sources << " + " << targets
      << ".";
  REQUIRE(source.count(1) > 0 && source.count(1) == target.count(1))
      << "source rows have " << source.count(1) << " values and target rows " << target.count(1)
      << ".";
}

template <typename Dtype>
struct Batch {
  // `prefix` begins the names of the two fields, in messages.
  void SetKernels(int kernels, float multiple, Dtype beta, const char* prefix = "") {
    REQUIRE(kernels >= 1 && kernels <= kMaxKernels)
        << prefix << "kernel_num is " << kernels << "; it must be from 1 to " << kMaxKernels << ".";
    REQUIRE(multiple > 0 && std::isnormal(std::pow(multiple, float(kernels / 2))))
        << prefix << "kernel_mul is " << multiple
        << "; it must be positive, with powers that fit a float.";
    state_.Reshape({State<Dtype>::Size(kernels_ = kernels)});
    const State<Dtype> state{state_.mutable_cpu_data(), kernels};
    for (int u = 0; u < kernels; ++u) {
      state.multiples()[u] = std::pow(Dtype(multiple), u - kernels / 2);
      state.betas()[u] = beta;
    }
  }

  void Reshape(const Blob<Dtype>& source, const Blob<Dtype>& target) {
    RequireTwoDomains(source, target, "MMD");
    sources_ = source.shape(0);
    targets_ = target.shape(0);
    width_ = source.count(1);
    centred_.Reshape({rows(), width_});
    distances_.Reshape({rows(), rows()});
    pairs_.Reshape({rows(), rows()});
    per_row_.Reshape({std::max(2, kernels_), rows()});
    quadruples_.Reshape({quadruples(), 4});
  }

  vector<double> SaveState() const {
    return {state_.cpu_data(), state_.cpu_data() + state_.count()};
  }
  void LoadState(const vector<double>& values) {
    REQUIRE(values.size() == size_t(state_.count())) << "the snapshot has another kernel_num.";
    std::copy(values.begin(), values.end(), state_.mutable_cpu_data());
  }

  // Distances through dot products lose digits far from the origin, so it moves to the median of
  // three rows. One outlier cannot drag that away, and identical rows become exactly 0.
  template <typename Device>
  void Centre(const Blob<Dtype>* source, const Blob<Dtype>* target) {
    const int width = width_;
    const Dtype *a = Device::data(source), *b = Device::data(target);
    const Dtype* c = sources_ > targets_ ? a + sources_ / 2 * width : b + targets_ / 2 * width;
    const int sources = sources_;
    Dtype* z = Device::mutable_data(&centred_);
    Device::Grid(rows(), width, [=] KERNEL(int i, int k) {
      const Dtype* x = i < sources ? a + i * width : b + (i - sources) * width;
      z[i * width + k] = x[k] - MedianOfThree(a[k], b[k], c[k]);
    });
  }

  // Fills distances_. Sets the bandwidth too, unless it is `fixed` and there is one.
  template <typename Device>
  void MeasureDistances(bool fixed, bool median) {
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
    const State<Dtype> state = StateOn<Device>();
    const Dtype pair_share = Dtype(1) / n / (n - 1);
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
    Device::Each(quadruples(), 4,
                 [=] KERNEL(int q) { DrawQuadruple(key, q, sources, targets, drawn + 4 * q); });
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

  // From A in pairs_. `out` is the source's gradient and the target's, where they are wanted.
  template <typename Device>
  void Differentiate(const Dtype* loss_weight, std::array<Dtype*, 2> out) {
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

  int rows() const { return sources_ + targets_; }
  int quadruples() const { return std::max(sources_, targets_); }
  AllPairs<Dtype> WeightsOfAll(bool unbiased) const {
    return {sources_, Dtype(1) / sources_ / (sources_ - unbiased),
            Dtype(1) / targets_ / (targets_ - unbiased), Dtype(-1) / sources_ / targets_};
  }
  template <typename Device>
  State<Dtype> StateOn() {
    return {Device::mutable_data(&state_), kernels_};
  }

  int sources_ = 0, targets_ = 0, width_ = 0, kernels_ = 0;
  Blob<Dtype> centred_, distances_, pairs_, per_row_, state_;
  Blob<int> quadruples_;
};

// The gradients of two bottoms from `first` on; null for one that takes none.
template <typename Device, typename Dtype>
std::array<Dtype*, 2> Diffs(const vector<Blob<Dtype>*>& bottom, const vector<bool>& propagate_down,
                            int first = 0) {
  const auto diff = [&](int i) {
    return propagate_down[i] ? Device::mutable_diff(bottom[i]) : nullptr;
  };
  return {diff(first), diff(first + 1)};
}

}  // namespace caffe::mmd
