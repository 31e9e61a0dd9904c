#include "engine/fast/sgd.hpp"

#include <boost/make_shared.hpp>

#include "caffe/sgd_solvers.hpp"
#include "engine/fast/arrays.hpp"
#include "engine/fast/buffer.hpp"
#include "engine/fast/fast_layer.hpp"
#include "engine/fast/gpu_sgd.hpp"
#include "engine/fast/layout.hpp"
#include "engine/fast/sparse_gemm.hpp"

namespace caffe::fast {
namespace {

struct Zeros : Deferred {
  explicit Zeros(int count) : count(count) {}
  void Settle(void* host) const override { Zero(count, static_cast<float*>(host)); }
  int count;
};

// After a step, Caffe leaves the update in the diff. It equals the history.
struct CopyOf : Deferred {
  CopyOf(shared_ptr<SyncedMemory> original, int count) : original(original), count(count) {}
  void Settle(void* host) const override {
    Copy(static_cast<const float*>(original->cpu_data()), count, static_cast<float*>(host));
  }
  shared_ptr<SyncedMemory> original;
  int count;
};

struct Product : Deferred {
  Product(const float* left, const float* right, int64_t samples, int rows, int columns)
      : left(left, left + samples * rows),
        right(right, right + samples * columns),
        samples(samples),
        rows(rows),
        columns(columns) {}

  void Tile(int row, int column, int height, int width, float* out) const {
    SparseGemm(height, width, samples, Matrix{left.data(), rows}.transposed().from(row, 0),
               Matrix{right.data(), columns}.from(0, column), out, width);
  }
  void Settle(void* host) const override { Tile(0, 0, rows, columns, static_cast<float*>(host)); }

  vector<float> left, right;
  int samples, rows, columns;
};

void StepRange(const SgdStep& step, int64_t offset, int64_t count, const float* gradient) {
  float *weights = step.weights + offset, *history = step.history + offset;
#pragma GCC ivdep
  for (int64_t i = 0; i < count; ++i) step.Apply(gradient[i], weights[i], history[i]);
}

void StepByTiles(const Product& gradient, SgdStep step) {
  constexpr int kHeight = 128, kWidth = 512;
  const int across = (gradient.columns + kWidth - 1) / kWidth,
            down = (gradient.rows + kHeight - 1) / kHeight;
  ShareOut(across * down, kHeight * kWidth, [&](int64_t begin, int64_t end) {
    thread_local Buffer<float> buffer;
    float* tile = buffer.Hold(kHeight * kWidth);
    for (int64_t t = begin; t < end; ++t) {
      const int row = t / across * kHeight, column = t % across * kWidth,
                columns = gradient.columns;
      const int height = std::min(kHeight, gradient.rows - row),
                width = std::min(kWidth, columns - column);
      gradient.Tile(row, column, height, width, tile);
      Vectorised(0, height, [=](int64_t, int64_t) {
        for (int64_t r = 0; r < height; ++r)
          StepRange(step, (row + r) * columns + column, width, tile + r * width);
      });
    }
  });
}

void ClearDiff(Blob<float>* param) {
  param->diff()->Defer(boost::make_shared<Zeros>(param->count()));
}

void Step(const ParameterUpdate& update) {
  Blob<float>* param = update.param;
  SgdStep step = update.step;
  step.weights = param->mutable_cpu_data();
  step.history = update.history->mutable_cpu_data();
  if (const auto* product = dynamic_cast<const Product*>(param->diff()->deferred())) {
    StepByTiles(*product, step);
  } else {
    const float* gradient = param->cpu_diff();
    ParallelRanges(param->count(), 1, [=](int64_t begin, int64_t end) {
      StepRange(step, begin, end - begin, gradient + begin);
    });
  }
  param->diff()->Defer(boost::make_shared<CopyOf>(update.history->data(), param->count()));
}

}  // namespace

bool ClearDiffs(const Net<float>& net) {
  if (!Enabled()) return false;
  if constexpr (kHasCuda) {
    if (Caffe::mode() == Caffe::GPU) return gpu::ClearDiffs(net), true;
  }
  for (Blob<float>* param : net.learnable_params()) ClearDiff(param);
  return true;
}

void AddProductToDiff(const float* left, const float* right, int samples, Blob<float>* param) {
  const int rows = param->shape(0), columns = param->count(1);
  const bool cleared = dynamic_cast<const Zeros*>(param->diff()->deferred());
  if (cleared && 4 * int64_t(samples) * (rows + columns) < param->count()) {
    return param->diff()->Defer(boost::make_shared<Product>(left, right, samples, rows, columns));
  }
  float* diff = cleared ? Diff(param).Overwrite(Layout::kPlain) : param->mutable_cpu_diff();
  SparseGemm(rows, columns, samples, Matrix{left, rows}.transposed(), {right, columns}, diff,
             columns, !cleared);
}

vector<bool> Update(SGDSolver<float>* solver, float rate) {
  const SolverParameter& options = solver->param();
  const Net<float>& net = *solver->net();
  vector<bool> updated(net.learnable_params().size());
  if (!Enabled()) return updated;
  const bool plain = string(solver->type()) == "SGD" && options.regularization_type() == "L2";
  vector<ParameterUpdate> updates;
  for (size_t i = 0; i < updated.size(); ++i) {
    Blob<float>* param = net.learnable_params()[i];
    const bool frozen = net.params_lr()[i] == 0;  // no gradient, no history
    updated[i] = frozen || plain;
    if (frozen) {
      ClearDiff(param);
    } else if (plain) {
      updates.push_back(
          {param,
           solver->history()[i].get(),
           {rate * net.params_lr()[i], options.momentum(),
            options.weight_decay() * net.params_weight_decay()[i], 1.f / options.iter_size()}});
    }
  }
  if constexpr (kHasCuda) {
    if (Caffe::mode() == Caffe::GPU) return gpu::Step(updates), updated;
  }
  for (const ParameterUpdate& update : updates) Step(update);
  return updated;
}

vector<bool> Update(SGDSolver<double>* solver, double) {
  return vector<bool>(solver->net()->learnable_params().size());
}

}  // namespace caffe::fast
