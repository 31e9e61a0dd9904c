// Which GPUs there are, and which the user asked for.
#pragma once

#include <string>
#include <vector>

namespace caffe {

// 0 in a build without CUDA, and on a machine without a driver.
int GpuCount();
void RequireGpu(int device);
// The value of the tool's -gpu flag: empty, "all" or a device number.
std::vector<int> ParseGpus(const std::string& flag);

}  // namespace caffe
