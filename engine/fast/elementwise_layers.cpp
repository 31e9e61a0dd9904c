#include "engine/fast/elementwise_layers.hpp"

#include "engine/core/random.hpp"
#include "engine/fast/arrays.hpp"
#include "engine/fast/layout.hpp"

namespace caffe::fast {
namespace {

// out = the sum of weights[i] * terms[i], for two terms or more.
void WeightedSum(const vector<Values>& terms, const vector<float>& weights, bool relu, int count,
                 Values out) {
  const Layout layout = terms[0].layout();
  vector<const float*> inputs;
  for (const Values& term : terms) inputs.push_back(term.Read(layout));
  float* y = out.Overwrite(layout);
  for (size_t term = 1; term < terms.size(); ++term) {
    const float *a = term == 1 ? inputs[0] : y, *b = inputs[term];
    const float a_weight = term == 1 ? weights[0] : 1, b_weight = weights[term];
    const float floor = relu && term + 1 == terms.size() ? 0 : -INFINITY;
    ParallelMap(count, [=](int64_t i) {
      const float sum = a_weight * a[i] + b_weight * b[i];
      y[i] = sum < floor ? floor : sum;
    });
  }
}

}  // namespace

void Relu::Forward_cpu(Blobs bottom, Blobs top) {
  const Layout layout = Data(bottom[0]).layout();
  const float* x = Data(bottom[0]).Read(layout);
  float* y = Data(top[0]).Overwrite(layout);
  const float slope = layer_param_.relu_param().negative_slope();
  ParallelMap(top[0]->count(),
              [=](int64_t i) { y[i] = Rectify(x[i]) + slope * std::min(x[i], 0.f); });
}

void Relu::Backward_cpu(Blobs top, Flags propagate_down, Blobs bottom) {
  if (!propagate_down[0]) return;
  const Layout layout = Data(bottom[0]).layout();
  const float *x = Data(bottom[0]).Read(layout), *dy = Diff(top[0]).Read(layout);
  float* dx = Diff(bottom[0]).Overwrite(layout);
  const float slope = layer_param_.relu_param().negative_slope();
  ParallelMap(top[0]->count(), [=](int64_t i) { dx[i] = dy[i] * (x[i] > 0 ? 1 : slope); });
}

void Dropout::Mask(const float* in, int count, float* out) const {
  if (phase_ != TRAIN) return Copy(in, count, out);
  ParallelMap(count, [=, key = key_, threshold = uint_thres_, scale = scale_](int64_t i) {
    out[i] = in[i] * (Draw32(key, i) >= threshold ? scale : 0);
  });
}

// Always channels-last, so that the mask does not depend on who last read the blob.
void Dropout::Forward_cpu(Blobs bottom, Blobs top) {
  REQUIRE(threshold_ >= 0 && threshold_ < 1)
      << "dropout_ratio is " << threshold_ << "; it must be in [0, 1).";
  if (phase_ == TRAIN) key_ = RandomKey();
  const float* x = Data(bottom[0]).Read();
  Mask(x, top[0]->count(), Data(top[0]).Overwrite());
}

void Dropout::Backward_cpu(Blobs top, Flags propagate_down, Blobs bottom) {
  if (!propagate_down[0]) return;
  const float* dy = Diff(top[0]).Read();
  Mask(dy, top[0]->count(), Diff(bottom[0]).Overwrite());
}

void Sum::Forward_cpu(Blobs bottom, Blobs top) {
  vector<Values> terms;
  std::transform(bottom.begin(), bottom.end(), back_inserter(terms), Data);
  WeightedSum(terms, coeffs_, epilogue.relu, top[0]->count(), Data(top[0]));
}

void Sum::Backward_cpu(Blobs top, Flags propagate_down, Blobs bottom) {
  const Layout layout = Diff(top[0]).layout();
  const float* dy = Diff(top[0]).Read(layout);
  for (int term = bottom.size() - 1; term >= 0; --term) {  // The first may be the top.
    if (!propagate_down[term]) continue;
    float* dx = Diff(bottom[term]).Overwrite(layout);
    ParallelMap(top[0]->count(),
                [=, weight = coeffs_[term]](int64_t i) { dx[i] = weight * dy[i]; });
  }
}

void Split::Backward_cpu(Blobs top, Flags propagate_down, Blobs bottom) {
  if (!propagate_down[0] || top.size() == 1)
    return SplitLayer::Backward_cpu(top, propagate_down, bottom);
  vector<Values> terms;
  std::transform(top.begin(), top.end(), back_inserter(terms), Diff);
  WeightedSum(terms, vector<float>(top.size(), 1), false, count_, Diff(bottom[0]));
}

}  // namespace caffe::fast
