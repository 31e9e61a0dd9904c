#include <boost/make_shared.hpp>

#include "engine/fast/gpu_sgd.hpp"
#include "engine/gpu/gpu_device.cuh"

namespace caffe::gpu {
namespace {

constexpr int kLarge = 1 << 21;

struct Zeros : Deferred {
  explicit Zeros(int count) : Deferred(true), count(count) {}
  void Settle(void* storage) const override { caffe_gpu_memset(count * sizeof(float), 0, storage); }
  int count;
};

struct CopyOf : Deferred {
  CopyOf(shared_ptr<SyncedMemory> original, int count)
      : Deferred(true), original(original), count(count) {}
  void Settle(void* storage) const override {
    caffe_gpu_memcpy(count * sizeof(float), original->gpu_data(), storage);
  }
  shared_ptr<SyncedMemory> original;
  int count;
};

// A kernel's share of the blobs. Each thread calls blob(first index), for up to four values.
template <typename Item>
struct Blobs {
  static constexpr int kMost = 64, kPerBlock = 4 * kThreads;
  __device__ void operator()() const {
    int i = 0;
    while (blockIdx.x >= ends[i]) ++i;
    const int first = (blockIdx.x - (i ? ends[i - 1] : 0)) * kPerBlock + 4 * threadIdx.x;
    if (first + 4 <= items[i].count) return items[i].template Apply<4>(first);
    for (int k = first; k < items[i].count; ++k) items[i].template Apply<1>(k);
  }
  unsigned ends[kMost];
  Item items[kMost];
};

template <typename Item>
void ForAllValues(vector<Item> items) {
  std::sort(items.begin(), items.end(),
            [](const Item& a, const Item& b) { return a.count > b.count; });
  for (size_t next = 0; next < items.size();) {
    Blobs<Item> blobs;
    unsigned blocks = 0;
    for (int i = 0; i < blobs.kMost && next < items.size(); ++i) {
      blobs.items[i] = items[next++];
      blobs.ends[i] = blocks += Blocks(blobs.items[i].count, blobs.kPerBlock);
    }
    Launch(blocks, kThreads, blobs);
  }
}

struct Clearing {
  template <int N>
  __device__ void Apply(int i) const {
    Floats<N>{}.Store(diff + i);
  }
  float* diff;
  int count;
};

struct Stepping {
  template <int N>
  __device__ void Apply(int i) const {
    const auto gradients = Floats<N>::Load(diff + i);
    auto weights = Floats<N>::Load(step.weights + i), history = Floats<N>::Load(step.history + i);
    for (int k = 0; k < N; ++k) step.Apply(gradients[k], weights[k], history[k]);
    weights.Store(step.weights + i);
    history.Store(step.history + i);
    if (count < kLarge) history.Store(diff + i);  // Caffe leaves the update in the diff.
  }
  fast::SgdStep step;
  float* diff;
  int count;
};

}  // namespace

void ClearDiffs(const Net<float>& net) {
  vector<Clearing> small;
  for (size_t i = 0; i < net.learnable_params().size(); ++i) {
    Blob<float>* param = net.learnable_params()[i];
    if (param->count() >= kLarge || net.params_lr()[i] == 0) {
      param->diff()->Defer(boost::make_shared<Zeros>(param->count()));
    } else {
      small.push_back({Gpu::Diff(param).Overwrite(Layout::kPlain), param->count()});
    }
  }
  ForAllValues(small);
}

void AddProductToDiff(const float* left, const float* right, int samples, Blob<float>* param) {
  const bool cleared = dynamic_cast<const Zeros*>(param->diff()->deferred());
  float* diff = cleared ? Gpu::Diff(param).Overwrite(Layout::kPlain) : param->mutable_gpu_diff();
  Gemm(true, false, param->shape(0), param->count(1), samples, left, right, !cleared, diff,
       MayRound());
}

void Step(const vector<fast::ParameterUpdate>& updates) {
  vector<Stepping> steps;
  for (auto [param, history, step] : updates) {
    step.weights = param->mutable_gpu_data();
    step.history = history->mutable_gpu_data();
    steps.push_back({step, param->mutable_gpu_diff(), param->count()});
    if (param->count() >= kLarge)
      param->diff()->Defer(boost::make_shared<CopyOf>(history->data(), param->count()));
  }
  ForAllValues(steps);
}

}  // namespace caffe::gpu
