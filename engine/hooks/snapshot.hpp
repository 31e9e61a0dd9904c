// The part of a snapshot that makes resuming exact, and finding a snapshot's files.
#pragma once

#include <hdf5.h>

#include "caffe/solver.hpp"

namespace caffe {

template <typename Dtype>
RunState SaveRun(const Net<Dtype>& net, uint64_t seed);

// Call with the solver's iteration restored. `state` is empty in stock Caffe's snapshots.
template <typename Dtype>
void RestoreRun(const RunState& state, Solver<Dtype>* solver, uint64_t* seed);

void SaveRunToHDF5(hid_t file, const RunState& state);
RunState LoadRunFromHDF5(hid_t file);

void ReadSolverState(const string& path, SolverState* state);

// The weights beside the state file, so that a moved folder resumes; else where they were written.
string FindSnapshotWeights(const string& state_file, const string& recorded);

}  // namespace caffe
