#include "engine/fast/gpu_transpose.hpp"
#include "engine/gpu/launch.cuh"

namespace caffe::gpu {

struct Untransposed : Buffer {};

// A block moves a square of 32 x 32 through shared memory, so that both sides are read along rows.
void TransposeImages(const float* in, int images, int rows, int columns, float* out) {
  const size_t area = size_t(rows) * columns;
  if (in == out) {
    float* copy = PerDevice<Untransposed>().Hold<float>(images * area);
    CUDA_CHECK(cudaMemcpyAsync(copy, in, images * area * sizeof(float), cudaMemcpyDeviceToDevice));
    in = copy;
  }
  const unsigned down = Blocks(rows, 32), across = Blocks(columns, 32);
  Launch(images * down * across, {32, 8}, [=] __device__() {
    __shared__ float square[32][33];
    const size_t start = blockIdx.x / across / down * area;
    const int top = blockIdx.x / across % down * 32, left = blockIdx.x % across * 32,
              lane = threadIdx.x;
#pragma unroll
    for (int k = 0, i = threadIdx.y; k < 4; ++k, i += 8) {
      if (top + i < rows && left + lane < columns)
        square[i][lane] = in[start + (top + i) * columns + left + lane];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0, i = threadIdx.y; k < 4; ++k, i += 8) {
      if (left + i < columns && top + lane < rows)
        out[start + (left + i) * rows + top + lane] = square[lane][i];
    }
  });
}

}  // namespace caffe::gpu
