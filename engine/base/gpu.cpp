#include "engine/base/gpu.hpp"

#include <charconv>

#include "caffe/common.hpp"

#ifndef CPU_ONLY
#include <cudnn.h>
#endif

namespace caffe {
namespace {

struct Survey {
  int count = 0;
  string problem;
};

Survey Look() {
#ifdef CPU_ONLY
  return {};
#else
  const auto dotted = [](int major, int minor) {
    return std::to_string(major) + "." + std::to_string(minor);
  };
  int driver = 0, count = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return {};
  if (driver / 1000 < CUDART_VERSION / 1000) {
    return {0, "NVIDIA's driver is for CUDA " + dotted(driver / 1000, driver % 1000 / 10) +
                   ", and CUDA 13 needs driver 580 or later"};
  }
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorNoDevice) return {};
  if (status != cudaSuccess) return {0, string("CUDA says: ") + cudaGetErrorString(status)};
  for (int device = 0; device < count; ++device) {
    int major = 0, minor = 0;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
    cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
    if (10 * major + minor >= 75) continue;
    if (device > 0) return {device};
    return {0, "GPU 0 has compute capability " + dotted(major, minor) +
                   ", and CUDA 13 needs 7.5 (Turing) or later" +
                   (count > 1 ? "; name another in CUDA_VISIBLE_DEVICES" : "")};
  }
  return {count};
#endif
}

Survey& Gpus() {
  static Survey survey = Look();
  return survey;
}

}  // namespace

int GpuCount() { return Gpus().count; }
string GpuProblem() { return Gpus().problem; }
void RejectGpus(const string& problem) { Gpus() = {0, problem}; }

string WhyNoGpu() {
  if (!kHasCuda) return "this build has no CUDA (install with C2DAN_CUDA=1)";
  return GpuProblem().empty() ? "CUDA finds none" : GpuProblem();
}

string DescribeGpu(int device) {
  RequireGpu(device);
  std::ostringstream text;
#ifndef CPU_ONLY
  cudaDeviceProp properties;
  int driver, cublas;
  CUDA_CHECK(cudaGetDeviceProperties(&properties, device));
  CUDA_CHECK(cudaDriverGetVersion(&driver));
  CUBLAS_CHECK(cublasGetProperty(MINOR_VERSION, &cublas));
  text << properties.name << ", driver " << driver << ", cuBLAS " << CUBLAS_VER_MAJOR << "."
       << cublas << ", cuDNN " << cudnnGetVersion();
#endif
  return text.str();
}

void RequireGpu(int device) {
  REQUIRE(GpuCount() > 0) << "A GPU was asked for, but " << WhyNoGpu()
                          << ". To use the CPU, pass -cpu and not -gpu.";
  REQUIRE(device >= 0 && device < GpuCount())
      << "There is no GPU " << device << "; the devices are 0 to " << GpuCount() - 1 << ".";
}

std::vector<int> ParseGpus(const std::string& flag) {
  if (flag.empty()) return {};
  REQUIRE(flag.find(',') == std::string::npos && (flag != "all" || GpuCount() < 2))
      << "-gpu " << flag << ": one run uses one GPU. Pass -gpu 0, and start a run per device.";
  int device = 0;
  const char* end = flag.data() + flag.size();
  REQUIRE(flag == "all" || std::from_chars(flag.data(), end, device).ptr == end)
      << "-gpu " << flag << ": expected a device number.";
  RequireGpu(device);
  return {device};
}

}  // namespace caffe
