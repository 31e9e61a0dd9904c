#include "engine/base/gpu.hpp"

#include <charconv>

#include "caffe/common.hpp"

namespace caffe {

int GpuCount() {
  int count = 0;
#ifndef CPU_ONLY
  if (cudaGetDeviceCount(&count) != cudaSuccess) return 0;
#endif
  return count;
}

void RequireGpu(int device) {
  REQUIRE(GpuCount() > 0) << "A GPU was asked for, but " << kWhyNoGpu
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
