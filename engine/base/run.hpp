// What layers may know of the training run around them.
#pragma once

#include <vector>

#include "caffe/proto/caffe.pb.h"

namespace caffe {

struct Run {
  static Run& Get();

  uint64_t seed;
  int iteration = -1;  // -1 outside a solver's step
  int iter_size = 1;
  SolverParameter::Precision precision = SolverParameter::FLOAT32;
};

// Picks a solver's seed: `random_seed`, or else a random one.
uint64_t StartRun(const SolverParameter& param);

// One solver iteration. Its random numbers depend on (seed, iteration) alone.
class IterationScope {
 public:
  IterationScope(const SolverParameter& param, uint64_t seed, int iteration);
  ~IterationScope();
};

// A layer's place in its schedule: the solver's iteration, or without a solver a count of passes.
class Clock {
 public:
  void Tick();  // at each forward pass
  int iteration() const { return iteration_; }
  int64_t passes() const { return passes_; }

 private:
  int iteration_ = -1;
  int64_t passes_ = 0;
};

// A layer that remembers more than its weights. Snapshots keep the values.
class Stateful {
 public:
  virtual ~Stateful() = default;
  virtual std::vector<double> SaveState() = 0;
  virtual void LoadState(const std::vector<double>& values) = 0;
};

// A layer that reads a fixed set of records, a batch at a time.
class RecordSource {
 public:
  virtual ~RecordSource() = default;
  virtual int64_t records() const = 0;
  virtual int batch_size() const = 0;
  // The next forward pass reads this batch, counted from 0.
  virtual void Seek(int64_t batch) = 0;
  // Batches hold only their first `rows` records, until this is called with batch_size().
  virtual void Shorten(int rows) = 0;
};

}  // namespace caffe
