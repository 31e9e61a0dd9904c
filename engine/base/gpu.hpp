// Which GPUs there are, and which the user asked for.
#pragma once

#include <string>
#include <vector>

#include "engine/base/device.hpp"

namespace caffe {

// Those that can be used: 0 in a build without CUDA, and on a machine without a fit driver or GPU.
int GpuCount();
std::string WhyNoGpu();
// Why the machine's GPU is left unused; empty if it is used, or if there is none.
std::string GpuProblem();
// From here on no GPU is used. Call it before there are other threads that use Caffe.
void RejectGpus(const std::string& problem);
// Its model, and the versions of the driver and of NVIDIA's libraries.
std::string DescribeGpu(int device);
void RequireGpu(int device);
// The value of the tool's -gpu flag: empty, "all" or a device number.
std::vector<int> ParseGpus(const std::string& flag);

}  // namespace caffe
