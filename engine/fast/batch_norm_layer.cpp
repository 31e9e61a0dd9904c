#include "engine/fast/batch_norm_layer.hpp"

#include "engine/fast/arrays.hpp"
#include "engine/fast/layout.hpp"

namespace caffe::fast {

// The blobs hold decayed sums of the means and variances, and the decayed count.
void BatchNorm::UseStoredStatistics() {
  const float count = blobs_[2]->cpu_data()[0], factor = count == 0 ? 0 : 1 / count;
  const float *means = blobs_[0]->cpu_data(), *variances = blobs_[1]->cpu_data();
  means_.resize(channels_);
  inverse_deviations_.resize(channels_);
  for (int c = 0; c < channels_; ++c) {
    means_[c] = factor * means[c];
    inverse_deviations_[c] = 1 / std::sqrt(factor * variances[c] + eps_);
  }
}

void BatchNorm::MeasureBatch(const float* x, int rows) {
  means_.assign(channels_, 0);
  AddColumnSums(x, rows, channels_, means_.data());
  for (float& mean : means_) mean /= rows;
  vector<float> squares(channels_);
  AddColumnSums(rows, channels_, squares.data(), [x, means = means_.data()](int64_t i, int64_t c) {
    return (x[i] - means[c]) * (x[i] - means[c]);
  });
  float *mean_sums = blobs_[0]->mutable_cpu_data(), *variance_sums = blobs_[1]->mutable_cpu_data();
  float& count = blobs_[2]->mutable_cpu_data()[0];
  count = count * moving_average_fraction_ + 1;
  inverse_deviations_.resize(channels_);
  for (int c = 0; c < channels_; ++c) {
    mean_sums[c] = mean_sums[c] * moving_average_fraction_ + means_[c];
    variance_sums[c] =
        variance_sums[c] * moving_average_fraction_ + squares[c] / std::max(rows - 1, 1);
    inverse_deviations_[c] = 1 / std::sqrt(squares[c] / rows + eps_);
  }
}

void BatchNorm::Compose(float* scale, float* shift) {
  UseStoredStatistics();
  for (int c = 0; c < channels_; ++c) {
    scale[c] *= inverse_deviations_[c];
    shift[c] = (shift[c] - means_[c]) * inverse_deviations_[c];
  }
}

void BatchNorm::Forward_cpu(Blobs bottom, Blobs top) {
  const int rows = top[0]->count() / channels_;
  const float* x = Data(bottom[0]).Read();
  float* y = Data(top[0]).Overwrite();
  use_global_stats_ ? UseStoredStatistics() : MeasureBatch(x, rows);
  // A later in-place layer may overwrite the top, which the backward pass needs.
  float* kept = use_global_stats_ ? y : Data(&x_norm_).Overwrite();
  MapColumns(rows, channels_,
             [=, means = means_.data(), inverse = inverse_deviations_.data()](
                 int64_t i, int64_t c) { kept[i] = y[i] = (x[i] - means[c]) * inverse[c]; });
}

void BatchNorm::Backward_cpu(Blobs top, Flags propagate_down, Blobs bottom) {
  if (!propagate_down[0]) return;
  if (use_global_stats_) UseStoredStatistics();
  REQUIRE(!means_.empty()) << "Layer '" << layer_param_.name() << "' has had no forward pass.";
  const int rows = top[0]->count() / channels_;
  const float *dy = Diff(top[0]).Read(), *inverse = inverse_deviations_.data();
  float* dx = Diff(bottom[0]).Overwrite();
  if (use_global_stats_) {
    return MapColumns(rows, channels_, [=](int64_t i, int64_t c) { dx[i] = dy[i] * inverse[c]; });
  }
  const float* y = Data(&x_norm_).Read();
  vector<float> sums(channels_), products(channels_);
  AddColumnSums(dy, rows, channels_, sums.data());
  AddColumnSums(rows, channels_, products.data(), [=](int64_t i, int64_t) { return dy[i] * y[i]; });
  MapColumns(
      rows, channels_,
      [=, sum = sums.data(), product = products.data(), share = 1.f / rows](int64_t i, int64_t c) {
        dx[i] = (dy[i] - (sum[c] + product[c] * y[i]) * share) * inverse[c];
      });
}

}  // namespace caffe::fast
