// Solvers that upstream runs to the end, although they cannot train. Most fields default to 0.
#pragma once

#include "caffe/common.hpp"
#include "caffe/proto/caffe.pb.h"

namespace caffe {

inline void RequireSchedule(const SolverParameter& param) {
  const string& policy = param.lr_policy();
  const auto needs = [&](bool given, const char* field) {
    REQUIRE(given) << "The solver's lr_policy \"" << policy << "\" needs " << field << ".";
  };
  if (policy == "poly") needs(param.max_iter() > 0, "max_iter");
  if (policy == "step" || policy == "sigmoid") needs(param.stepsize() > 0, "stepsize");
  if (policy == "multistep") needs(param.stepvalue_size(), "stepvalue");
  if (policy == "step" || policy == "multistep" || policy == "exp")
    needs(param.has_gamma(), "gamma");
  REQUIRE(param.iter_size() > 0) << "The solver's iter_size is " << param.iter_size() << ".";
}

// For `caffe train`. A solver that is meant only to test says 0 outright.
inline void RequireTraining(const SolverParameter& param, const string& file) {
  REQUIRE(param.has_max_iter() && param.max_iter() >= 0)
      << file << " needs a max_iter, or it would train nothing.";
  REQUIRE(param.has_base_lr() || !param.max_iter())
      << file << " needs a base_lr, or it would train nothing.";
}

}  // namespace caffe
