// Loops over all cores, compiled for each vector instruction set and dispatched at run time.
#pragma once

#include <omp.h>

#include <algorithm>
#include <cstdint>
#include <functional>

namespace caffe {

enum class Isa { kBaseline, kAvx2, kAvx512 };

// The best that the processor has, or as capped by oneDNN's ONEDNN_MAX_CPU_ISA.
Isa BestIsa();
bool HasIsa(int dnnl_cpu_isa);

namespace isa {

// `flatten` inlines the body and all that it calls, so all of it gets the target's instructions.
// The body is taken by value: the compiler can then keep what it captured in registers.
#define CAFFE_DEFINE_RUNNER(name, ...)                                                         \
  template <typename Body>                                                                     \
  __attribute__((flatten, noinline, __VA_ARGS__)) void name(const Body& shared, int64_t begin, \
                                                            int64_t end) {                     \
    const Body body = shared;                                                                  \
    body(begin, end);                                                                          \
  }
CAFFE_DEFINE_RUNNER(Baseline)
#ifdef __x86_64__
CAFFE_DEFINE_RUNNER(Avx2, target("avx2,fma"))
CAFFE_DEFINE_RUNNER(Avx512, target("avx512f,avx512bw,avx512dq,avx512vl,fma"))
#endif
#undef CAFFE_DEFINE_RUNNER

}  // namespace isa

// body(begin, end) on this thread, with the best instructions that the processor has.
template <typename Body>
void Vectorised(int64_t begin, int64_t end, const Body& body) {
#ifdef __x86_64__
  if (BestIsa() == Isa::kAvx512) return isa::Avx512(body, begin, end);
  if (BestIsa() == Isa::kAvx2) return isa::Avx2(body, begin, end);
#endif
  isa::Baseline(body, begin, end);
}

// work(part, parts) for each of OpenMP's threads. An exception in any part is thrown here.
// While other programs hold the cores, this thread does all the parts, with the same results.
void ForEachPart(const std::function<void(int, int)>& work);

// Splits [0, count) into a range per thread. `cost` is about the values touched per item; little
// work stays on one thread.
template <typename Body>
void ShareOut(int64_t count, int64_t cost, const Body& body) {
  constexpr int64_t kWorthThreads = 1 << 14;
  if (count < 2 || count * cost < kWorthThreads || omp_in_parallel()) return body(0, count);
  ForEachPart([&body, count](int part, int parts) {
    const int64_t begin = count * part / parts, end = count * (part + 1) / parts;
    if (begin < end) body(begin, end);
  });
}

template <typename Body>
void ParallelRanges(int64_t count, int64_t cost, const Body& body) {
  ShareOut(count, cost, [&](int64_t begin, int64_t end) { Vectorised(begin, end, body); });
}

// body(i) for items that hold loops of their own.
template <typename Body>
void ParallelFor(int64_t count, int64_t cost, const Body& body) {
  ParallelRanges(count, cost, [body](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i);
  });
}

// body(i) for independent values, several at a time.
template <typename Body>
void ParallelMap(int64_t count, const Body& body) {
  ParallelRanges(count, 1, [body](int64_t begin, int64_t end) {
#pragma GCC ivdep
    for (int64_t i = begin; i < end; ++i) body(i);
  });
}

}  // namespace caffe
