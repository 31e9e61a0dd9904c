// Counter-based random numbers: a draw depends only on a key and its index, so threads, devices
// and resumed runs agree.
#pragma once

#include <cstdint>

#include "engine/base/device.hpp"

namespace caffe {

// Output `index` of SplitMix64 (Steele, Lea and Flood, 2014) started at `key`.
CAFFE_HOST_DEVICE inline uint64_t Draw(uint64_t key, uint64_t index) {
  uint64_t x = key + (index + 1) * 0x9E3779B97F4A7C15ull;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ull;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EBull;
  return x ^ (x >> 31);
}

// 32 bits by 32-bit arithmetic, which vectorises: MurmurHash3's finaliser, keyed twice.
CAFFE_HOST_DEVICE inline uint32_t Draw32(uint64_t key, uint32_t index) {
  uint32_t x = index * 0x9E3779B9u + uint32_t(key);
  x = (x ^ (x >> 16)) * 0x85EBCA6Bu + uint32_t(key >> 32);
  x = (x ^ (x >> 13)) * 0xC2B2AE35u;
  return x ^ (x >> 16);
}

// A fresh key from Caffe's generator, which a solver reseeds at every iteration.
uint64_t RandomKey();

}  // namespace caffe
