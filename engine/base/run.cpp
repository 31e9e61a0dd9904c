#include "engine/base/run.hpp"

#include <random>

#include "caffe/util/math_functions.hpp"
#include "caffe/util/rng.hpp"
#include "engine/base/random.hpp"

namespace caffe {

uint64_t RandomKey() {
  const uint64_t high = caffe_rng_rand();
  return high << 32 | caffe_rng_rand();
}

Run& Run::Get() {
  thread_local Run run{std::random_device()()};
  return run;
}

uint64_t StartRun(const SolverParameter& param) {
  return Run::Get().seed = param.random_seed() >= 0 ? param.random_seed() : RandomKey();
}

IterationScope::IterationScope(const SolverParameter& param, uint64_t seed, int iteration) {
  Run::Get() = {seed, iteration, param.iter_size(), param.precision()};
  caffe_rng()->seed(uint32_t(Draw(Draw(seed, Caffe::solver_rank()), iteration)));
}

IterationScope::~IterationScope() { Run::Get() = {Run::Get().seed}; }

void Clock::Tick() {
  const Run& run = Run::Get();
  if (run.iteration < 0) {
    ++iteration_;
  } else if (run.iteration != iteration_) {
    iteration_ = run.iteration;
    passes_ = int64_t(iteration_) * run.iter_size;
  }
  ++passes_;
}

}  // namespace caffe
