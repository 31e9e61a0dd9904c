// Signals during `caffe train`: upstream's actions for SIGINT and SIGHUP, and SIGTERM stops.
#pragma once

#include <csignal>

#include "caffe/solver.hpp"

namespace caffe {

class Signals {
 public:
  Signals(SolverAction::Enum on_interrupt, SolverAction::Enum on_hangup)
      : actions_{{SIGTERM, SolverAction::STOP}, {SIGINT, on_interrupt}, {SIGHUP, on_hangup}} {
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
      return SolverAction::NONE;
    };
  }

  // The shell's status for the signal that stopped training; 0 if none did.
  int exit_status() const { return exit_status_; }

 private:
  static inline volatile std::sig_atomic_t pending_[NSIG];
  std::map<int, SolverAction::Enum> actions_;
  int exit_status_ = 0;
};

}  // namespace caffe
