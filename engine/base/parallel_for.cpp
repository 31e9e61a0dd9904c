#include "engine/base/parallel_for.hpp"

#include <dnnl.h>
#include <pthread.h>

#include <exception>
#include <memory>

namespace caffe {
namespace {

// A child has none of its parent's threads, and OpenMP would wait for them for ever.
const int kEndsThreadsBeforeFork =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);

// An account, in seconds, of what threads gain over one thread. Where other programs hold the
// cores, waiting for a thread takes longer than its work, and the account runs into debt.
class ThreadGain {
 public:
  bool Pays(double now) const { return now >= resume_at_; }

  void Add(double seconds, double now) {
    balance_ = std::min(balance_ + seconds, kMostCredit);
    if (balance_ > -kMostDebt) return;
    resume_at_ = now + std::min(-balance_ * kPausePerDebt, kLongestPause);
    balance_ = 0;
  }

 private:
  static constexpr double kMostCredit = 0.02, kMostDebt = 0.001;
  static constexpr double kPausePerDebt = 30, kLongestPause = 0.1;
  double balance_ = kMostCredit, resume_at_ = 0;
};

}  // namespace

void ForEachPart(const std::function<void(int, int)>& work) {
  thread_local ThreadGain gain;
  const double start = omp_get_wtime();
  if (int parts = omp_get_max_threads(); parts == 1 || !gain.Pays(start)) {
    omp_set_num_threads(1);  // as inside a parallel region
    const auto restore = [](int* threads) { omp_set_num_threads(*threads); };
    const std::unique_ptr<int, decltype(restore)> restorer(&parts, restore);
    for (int part = 0; part < parts; ++part) work(part, parts);
    return;
  }
  std::exception_ptr failure;
  double busy = 0;
#pragma omp parallel reduction(+ : busy)
  try {
    const double began = omp_get_wtime();
    work(omp_get_thread_num(), omp_get_num_threads());
    busy = omp_get_wtime() - began;
  } catch (...) {
#pragma omp critical
    failure = std::current_exception();
  }
  if (failure) std::rethrow_exception(failure);
  const double end = omp_get_wtime();
  gain.Add(busy - (end - start), end);
}

Isa BestIsa() {
  static const Isa best = HasIsa(dnnl_cpu_isa_avx512_core) ? Isa::kAvx512
                          : HasIsa(dnnl_cpu_isa_avx2)      ? Isa::kAvx2
                                                           : Isa::kBaseline;
  return best;
}

// oneDNN numbers each instruction set so that it includes the bits of those it extends.
bool HasIsa(int isa) { return (dnnl_get_effective_cpu_isa() & isa) == isa; }

}  // namespace caffe
