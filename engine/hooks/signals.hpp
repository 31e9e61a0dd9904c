// What interrupts `caffe train`: upstream's actions for SIGINT and SIGHUP, SIGTERM, which stops it,
// and the clock, which asks for a snapshot every `snapshot_seconds`.
#pragma once

#include <omp.h>

#include <cmath>
#include <csignal>

#include "caffe/solver.hpp"

namespace caffe {

class Signals {
 public:
  Signals(SolverAction::Enum on_interrupt, SolverAction::Enum on_hangup, double snapshot_seconds)
      : snapshot_seconds_(snapshot_seconds),
        actions_{{SIGTERM, SolverAction::STOP}, {SIGINT, on_interrupt}, {SIGHUP, on_hangup}} {
    for (const auto& entry : actions_) {
      std::signal(entry.first, [](int number) { pending_[number] = 1; });
    }
  }
  ~Signals() {
    for (const auto& entry : actions_) std::signal(entry.first, SIG_DFL);
  }

  ActionCallback GetActionFunction() {
    return [this] {
      for (const auto& [number, action] : actions_) {
        if (!pending_[number]) continue;
        pending_[number] = 0;
        if (action == SolverAction::STOP) exit_status_ = 128 + number;
        return action;
      }
      const double now = omp_get_wtime();
      if (std::isnan(asked_at_)) asked_at_ = now;
      if (snapshot_seconds_ <= 0 || now - asked_at_ < snapshot_seconds_) return SolverAction::NONE;
      asked_at_ = NAN;  // The clock starts again after the snapshot, however long that takes.
      return SolverAction::SNAPSHOT;
    };
  }

  // The shell's status for the signal that stopped training; 0 if none did.
  int exit_status() const { return exit_status_; }

 private:
  static inline volatile std::sig_atomic_t pending_[NSIG];
  double snapshot_seconds_, asked_at_ = omp_get_wtime();
  std::map<int, SolverAction::Enum> actions_;
  int exit_status_ = 0;
};

}  // namespace caffe
