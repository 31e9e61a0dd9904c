#include "engine/hooks/snapshot.hpp"

#include <google/protobuf/text_format.h>

#include <filesystem>

#include "caffe/util/hdf5.hpp"
#include "caffe/util/io.hpp"
#include "engine/base/run.hpp"

namespace caffe {

constexpr int kRunStateVersion = 1;

template <typename Dtype>
RunState SaveRun(const Net<Dtype>& net, uint64_t seed) {
  RunState state;
  state.set_version(kRunStateVersion);
  state.set_seed(seed);
  for (const auto& layer : net.layers()) {
    if (auto* stateful = dynamic_cast<Stateful*>(layer.get())) {
      RunState::Layer* saved = state.add_layer();
      saved->set_name(layer->layer_param().name());
      for (double value : stateful->SaveState()) saved->add_value(value);
    }
  }
  return state;
}

template <typename Dtype>
void RestoreRun(const RunState& state, Solver<Dtype>* solver, uint64_t* seed) {
  REQUIRE(state.version() <= kRunStateVersion) << "The snapshot is from a later release; upgrade.";
  if (state.has_seed()) *seed = Run::Get().seed = state.seed();
  auto unread = state.layer();  // Layers may share a name: they match in order.
  for (const auto& layer : solver->net()->layers()) {
    if (auto* source = dynamic_cast<RecordSource*>(layer.get())) {
      source->Seek(int64_t(solver->iter()) * solver->param().iter_size());
    }
    const string& name = layer->layer_param().name();
    const auto saved = std::find_if(unread.begin(), unread.end(),
                                    [&](const auto& entry) { return entry.name() == name; });
    auto* stateful = dynamic_cast<Stateful*>(layer.get());
    if (!stateful || saved == unread.end()) continue;
    InLayer(name, [&] { stateful->LoadState({saved->value().begin(), saved->value().end()}); });
    unread.erase(saved);
  }
}

void SaveRunToHDF5(hid_t file, const RunState& state) {
  string text;
  google::protobuf::TextFormat::PrintToString(state, &text);
  hdf5_save_string(file, "run", text);
}

RunState LoadRunFromHDF5(hid_t file) {
  RunState state;
  if (H5LTfind_dataset(file, "run")) {
    CHECK(google::protobuf::TextFormat::ParseFromString(hdf5_load_string(file, "run"), &state));
  }
  return state;
}

void ReadSolverState(const string& path, SolverState* state) {
  REQUIRE(std::filesystem::path(path).extension() != ".caffemodel")
      << path << " holds weights only. Resume from the .solverstate, or start anew with -weights.";
  ReadProtoFromBinaryFile(path, state);
  REQUIRE(state->has_iter() && state->has_current_step())
      << path << " is cut short, or is not a solver state.";
}

string FindSnapshotWeights(const string& state_file, const string& recorded) {
  using std::filesystem::path;
  const path beside = path(state_file).replace_filename(path(recorded).filename());
  return exists(beside) ? beside.string() : recorded;
}

template RunState SaveRun(const Net<float>&, uint64_t);
template RunState SaveRun(const Net<double>&, uint64_t);
template void RestoreRun(const RunState&, Solver<float>*, uint64_t*);
template void RestoreRun(const RunState&, Solver<double>*, uint64_t*);

}  // namespace caffe
