// The losses of a solver's iterations. On a GPU they are fetched only when a log line, a test or a
// snapshot is due, so that the host can queue iterations ahead.
#pragma once

#include "engine/hooks/finite.hpp"
#include "engine/hooks/net_plan.hpp"

namespace caffe {

template <typename Dtype>
class StepLosses {
 public:
  StepLosses(Net<Dtype>* net, const SolverParameter& param, int end)
      : net_(net), param_(param), end_(end) {
    net->plan().TakeLosses();  // those of steps that were interrupted
  }

  void Forward(int iteration) {
    const Dtype loss = net_->plan().ForwardWithoutWaiting(net_);
    RequireFiniteLoss(*net_, loss, iteration);
    passes_.push_back({iteration, loss, net_->plan().queued_losses()});
  }

  // The mean loss of each iteration since the last result; or nothing yet.
  map<int, Dtype> Collect(int iteration) {
    constexpr size_t kLongestWait = 200;  // A NaN stops even a solver that logs nothing.
    const auto divides = [](int period, int n) { return period > 0 && n % period == 0; };
    const int next = iteration + 1;
    if (net_->plan().queued_losses() && passes_.size() < kLongestWait && next < end_ &&
        !divides(param_.display(), iteration) && !divides(param_.snapshot(), next) &&
        !divides(param_.test_interval(), next)) {
      return {};
    }
    const vector<gpu::LossTerm> terms = net_->plan().TakeLosses();
    map<int, Dtype> losses;
    size_t term = 0;
    for (Pass pass : std::exchange(passes_, {})) {
      for (; term < std::min(pass.terms_end, terms.size()); ++term) {
        pass.loss += terms[term].value;
        RequireFiniteOutput(std::isfinite(pass.loss), net_->layer_names()[terms[term].layer],
                            pass.iteration);
      }
      losses[pass.iteration] += pass.loss / param_.iter_size();
    }
    return losses;
  }

 private:
  struct Pass {
    int iteration;
    Dtype loss;  // without the terms that are still queued
    size_t terms_end;
  };

  Net<Dtype>* net_;
  const SolverParameter& param_;
  const int end_;
  vector<Pass> passes_;
};

}  // namespace caffe
