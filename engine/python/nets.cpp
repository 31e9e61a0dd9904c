// Blob, Layer and Net; and Blob64, Layer64 and Net64, their double-precision forms.
#include <boost/algorithm/string/join.hpp>

#include "caffe/layers/memory_data_layer.hpp"
#include "caffe/util/io.hpp"
#include "engine/hooks/net_plan.hpp"
#include "engine/hooks/weights.hpp"
#include "engine/python/binding.hpp"

namespace caffe::python {
namespace {

using namespace py::literals;

std::multiset<SyncedMemory*>& Viewed() {
  static auto* viewed = new std::multiset<SyncedMemory*>;  // Arrays may outlive static destructors.
  return *viewed;
}

struct View {
  explicit View(const shared_ptr<SyncedMemory>& memory) : memory(memory) {
    memory->add_views(1);
    Viewed().insert(memory.get());
  }
  ~View() {
    memory->add_views(-1);
    Viewed().erase(Viewed().find(memory.get()));
  }
  shared_ptr<SyncedMemory> memory;
};

template <typename Dtype>
py::array_t<Dtype> ArrayOver(const Blob<Dtype>& blob, const shared_ptr<SyncedMemory>& memory) {
  const auto* values = static_cast<Dtype*>(memory->mutable_cpu_data());
  const py::capsule owner(new View(memory), [](void* view) { delete static_cast<View*>(view); });
  return py::array_t<Dtype>(blob.shape(), values, owner);
}

template <typename Dtype>
struct LayerCallback : Net<Dtype>::Callback {
  explicit LayerCallback(py::object function) : function(function) {}
  void run(int layer) override {
    SettleViews();
    function(layer);
  }
  py::object function;
};

template <typename Dtype>
void SetInputArrays(Net<Dtype>& net, py::array data, py::array labels) {
  auto* layer = dynamic_cast<MemoryDataLayer<Dtype>*>(net.layers().at(0).get());
  REQUIRE(layer) << "set_input_arrays needs a MemoryData layer first in the net.";
  const auto values = [&](py::array& array, const char* name, vector<py::ssize_t> shape) {
    REQUIRE((py::isinstance<py::array_t<Dtype, py::array::c_style>>(array)))
        << "The " << name << " array must be C contiguous, and of the net's type (float32).";
    REQUIRE(shape == vector<py::ssize_t>(array.shape(), array.shape() + array.ndim()))
        << "The " << name << " array has the wrong shape for the MemoryData layer.";
    return static_cast<Dtype*>(array.mutable_data());
  };
  const py::ssize_t count = data.shape(0);
  layer->Reset(values(data, "data", {count, layer->channels(), layer->height(), layer->width()}),
               values(labels, "labels", {count, 1, 1, 1}), count);
}

template <typename Dtype>
shared_ptr<Net<Dtype>> OpenNet(const Path& file, int phase, int level,
                               std::optional<vector<string>> stages, std::optional<Path> weights) {
  REQUIRE(Phase_IsValid(phase)) << "The phase must be caffe.TRAIN or caffe.TEST.";
  shared_ptr<Net<Dtype>> net(
      new Net<Dtype>(file.string(), Phase(phase), level, stages ? &*stages : nullptr));
  if (!weights) return net;
  const vector<string> fresh = LoadWeights(net.get(), vector<string>{weights->string()}, true);
  const string warning = weights->string() + " has no weights for these layers, which start new: " +
                         boost::join(fresh, ", ");
  if (!fresh.empty() && PyErr_WarnEx(PyExc_UserWarning, warning.c_str(), 1))
    throw py::error_already_set();
  return net;
}

template <typename Dtype>
void BindBlob(py::module_& module, const string& suffix) {
  using B = Blob<Dtype>;
  py::class_<B, shared_ptr<B>>(module, ("Blob" + suffix).c_str())
      .def_property_readonly("shape", [](const B& blob) { return blob.shape(); })
      .def_property_readonly("num", &B::num)
      .def_property_readonly("channels", &B::channels)
      .def_property_readonly("height", &B::height)
      .def_property_readonly("width", &B::width)
      .def_property_readonly("count", [](const B& blob) { return blob.count(); })
      .def_property_readonly("data", [](const B& blob) { return ArrayOver(blob, blob.data()); })
      .def_property_readonly("diff", [](const B& blob) { return ArrayOver(blob, blob.diff()); })
#ifndef CPU_ONLY
      .def_property_readonly("_gpu_data_ptr",
                             [](B& blob) { return uintptr_t(blob.mutable_gpu_data()); })
      .def_property_readonly("_gpu_diff_ptr",
                             [](B& blob) { return uintptr_t(blob.mutable_gpu_diff()); })
#endif
      .def("reshape", [](B& blob, py::args shape) { blob.Reshape(shape.cast<vector<int>>()); });
  py::bind_vector<vector<shared_ptr<B>>>(module, "BlobVec" + suffix)
      .def("add_blob", [](vector<shared_ptr<B>>& blobs, py::args shape) {
        blobs.emplace_back(new B(shape.cast<vector<int>>()));
      });
}

template <typename Dtype>
void BindNet(py::module_& module, const string& suffix) {
  BindBlob<Dtype>(module, suffix);

  using L = Layer<Dtype>;
  py::class_<L, shared_ptr<L>> layer(module, ("Layer" + suffix).c_str());
  layer.def_property_readonly("blobs", &L::blobs).def_property_readonly("type", &L::type);
  if constexpr (std::is_same_v<Dtype, float>) BindPythonLayer(layer);

  using N = Net<Dtype>;
  const auto adding = [](void (N::*add)(typename N::Callback*)) {
    return [add](N& net, py::object function) { (net.*add)(new LayerCallback<Dtype>(function)); };
  };
  py::class_<N, shared_ptr<N>>(module, ("Net" + suffix).c_str(), py::dynamic_attr())
      .def(py::init(&OpenNet<Dtype>), "network_file"_a, "phase"_a, "level"_a = 0,
           "stages"_a = py::none(), "weights"_a = py::none())
      .def(py::init([](const Path& file, const Path& weights, int phase) {
        return OpenNet<Dtype>(file, phase, 0, {}, weights);
      }))
      .def("_forward", &N::ForwardFromTo, Settling())
      .def("_backward", &N::BackwardFromTo, Settling())
      .def("reshape", &N::Reshape)
      .def("clear_param_diffs", &N::ClearParamDiffs, Settling())
      .def("copy_from", [](N& net, const Path& file) { net.CopyTrainedLayersFrom(file.string()); })
      .def(
          "load_weights",
          [](N& net, const vector<Path>& files) {
            LoadWeights(&net, vector<string>(files.begin(), files.end()));
          },
          "Like copy_from, but refuses to leave a layer neither loaded nor trained.")
      .def("share_with", &N::ShareTrainedLayersWith)
      .def(
          "release_early", [](N& net) { net.plan().ReleaseEarly(); },
          "Frees each blob after its last use. Only inputs and outputs can be read afterwards.")
      .def_property_readonly("_blob_loss_weights", &N::blob_loss_weights)
      .def("_bottom_ids", &N::bottom_ids)
      .def("_top_ids", &N::top_ids)
      .def_property_readonly("_blobs", &N::blobs)
      .def_property_readonly("layers", &N::layers)
      .def_property_readonly("_blob_names", &N::blob_names)
      .def_property_readonly("_layer_names", &N::layer_names)
      .def_property_readonly("_inputs", &N::input_blob_indices)
      .def_property_readonly("_outputs", &N::output_blob_indices)
      .def("_set_input_arrays", &SetInputArrays<Dtype>, py::keep_alive<1, 2>(),
           py::keep_alive<1, 3>())
      .def("save",
           [](const N& net, const Path& file) {
             NetParameter param;
             net.ToProto(&param, false);
             WriteProtoToBinaryFile(param, file.string());
           })
      .def("save_hdf5", [](const N& net, const Path& file) { net.ToHDF5(file.string()); })
      .def("load_hdf5",
           [](N& net, const Path& file) { net.CopyTrainedLayersFromHDF5(file.string()); })
      .def("before_forward", adding(&N::add_before_forward))
      .def("after_forward", adding(&N::add_after_forward))
      .def("before_backward", adding(&N::add_before_backward))
      .def("after_backward", adding(&N::add_after_backward));
}

}  // namespace

void SettleViews() {
  for (SyncedMemory* memory : Viewed()) {
    if (memory->deferred()) memory->cpu_data();
  }
}

void BindNets(py::module_& module) {
  BindNet<float>(module, "");
  BindNet<double>(module, "64");
}

}  // namespace caffe::python
