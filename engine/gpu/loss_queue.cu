#include "engine/base/gpu_loss_queue.hpp"
#include "engine/gpu/gpu_device.cuh"

namespace caffe::gpu {
namespace {

class Queue : public LossQueue {
 public:
  void Add(int layer, const Blob<float>& top) override {
    if (terms_.size() - fetched_ == kSlots) Fetch();
    const float *values = top.gpu_data(), *weights = top.gpu_diff();
    Gpu::RowSums(1, top.count(), slots() + (terms_.size() - fetched_),
                 [=] __device__(int, int i) { return values[i] * weights[i]; });
    terms_.push_back({layer});
  }

  size_t size() const override { return terms_.size(); }

  vector<LossTerm> Take() override {
    if (!terms_.empty()) Fetch();
    fetched_ = 0;
    return std::exchange(terms_, {});
  }

 private:
  static constexpr size_t kSlots = 4096;
  float* slots() const { return static_cast<float*>(slots_.get()); }

  void Fetch() {
    CUDA_CHECK(cudaStreamSynchronize(nullptr));
    for (const float* slot = slots(); fetched_ < terms_.size(); ++fetched_)
      terms_[fetched_].value = *slot++;
  }

  const std::shared_ptr<void> slots_ = NewPageLocked(kSlots * sizeof(float));
  vector<LossTerm> terms_;
  size_t fetched_ = 0;
};

}  // namespace

std::unique_ptr<LossQueue> CreateLossQueue() { return std::make_unique<Queue>(); }

}  // namespace caffe::gpu
