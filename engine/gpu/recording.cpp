#include "engine/base/gpu_memory.hpp"
#include "engine/base/gpu_recording.hpp"
#include "engine/gpu/runtime.hpp"

namespace caffe::gpu {
namespace {

// Without one of its own, cuBLAS would put allocations into the graph.
struct BlasWorkspace {
  static constexpr size_t kBytes = 32 << 20;  // what NVIDIA advises for Hopper
  const std::shared_ptr<void> memory{Allocate(kBytes), cudaFree};
};

// The default stream cannot be recorded, so work goes to another for as long as this lives.
class Capture {
 public:
  Capture() {
    void* workspace = PerDevice<BlasWorkspace>().memory.get();
    CUDA_CHECK(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal));
    cublasSetStream(Caffe::cublas_handle(), current_stream = stream_.get());
    cublasSetWorkspace(Caffe::cublas_handle(), workspace, BlasWorkspace::kBytes);
  }
  ~Capture() {
    if (!graph_) cudaStreamEndCapture(stream_.get(), &graph_);
    if (graph_) cudaGraphDestroy(graph_);
    cublasSetStream(Caffe::cublas_handle(), current_stream = nullptr);
  }

  std::shared_ptr<CUgraphExec_st> Finish() {
    cudaGraphExec_t runnable;
    CUDA_CHECK(cudaStreamEndCapture(stream_.get(), &graph_));
    CUDA_CHECK(cudaGraphInstantiate(&runnable, graph_));
    return {runnable, cudaGraphExecDestroy};
  }

 private:
  const std::shared_ptr<CUstream_st> stream_ = NewStream();
  cudaGraph_t graph_ = nullptr;
};

}  // namespace

void Recording::Run(const Key& key, const std::function<void()>& work) {
  if (key != key_ || Buffer::moves() != buffer_moves_) {
    graph_.reset();
    work();
    key_ = key, buffer_moves_ = Buffer::moves();
    return;
  }
  if (!graph_) {
    Capture capture;
    work();
    graph_ = capture.Finish();
  }
  CUDA_CHECK(cudaGraphLaunch(graph_.get(), nullptr));
}

}  // namespace caffe::gpu
