// Which GPUs there are, and which the user asked for.
#pragma once

#include <string>
#include <vector>

#include "engine/base/device.hpp"

namespace caffe {

inline constexpr const char* kWhyNoGpu =
    kHasCuda ? "CUDA finds none" : "this build has no CUDA (install with C2DAN_CUDA=1)";

// 0 in a build without CUDA, and on a machine without a driver.
int GpuCount();
void RequireGpu(int device);
// The value of the tool's -gpu flag: empty, "all" or a device number.
std::vector<int> ParseGpus(const std::string& flag);

}  // namespace caffe
