// Layers of `type: "Python"`: subclasses of caffe.Layer with setup, reshape, forward and backward.
// One that also has save_state() -> list of floats and load_state(list) resumes exactly.
#include "engine/base/run.hpp"
#include "engine/python/binding.hpp"

namespace caffe::python {
namespace {

class PythonLayer : public Layer<float>, public Stateful {
 public:
  using Blobs = const vector<Blob<float>*>&;
  using Layer::Layer;

  const char* type() const override { return "Python"; }

  void LayerSetUp(Blobs bottom, Blobs top) override {
    self.attr("param_str") = layer_param_.python_param().param_str();
    self.attr("phase") = int(phase_);
    Call("setup", bottom, top);
  }
  void Reshape(Blobs bottom, Blobs top) override { Call("reshape", bottom, top); }

  vector<double> SaveState() override {
    return py::hasattr(self, "save_state") ? Call("save_state").cast<vector<double>>()
                                           : vector<double>();
  }
  void LoadState(const vector<double>& values) override {
    if (py::hasattr(self, "load_state")) Call("load_state", values);
  }

  py::handle self;  // The Python object, which owns this one.

 protected:
  void Forward_cpu(Blobs bottom, Blobs top) override { Call("forward", bottom, top); }
  void Backward_cpu(Blobs top, const vector<bool>& propagate_down, Blobs bottom) override {
    Call("backward", top, propagate_down, bottom);
  }

 private:
  template <typename... Arguments>
  py::object Call(const char* method, const Arguments&... arguments) {
    SettleViews();
    return self.attr(method)(py::cast(arguments, py::return_value_policy::reference)...);
  }
};

shared_ptr<Layer<float>> CreatePythonLayer(const LayerParameter& param) {
  const PythonParameter& python = param.python_param();
  py::object object =
      py::module_::import(python.module().c_str()).attr(python.layer().c_str())(param);
  auto* layer = static_cast<PythonLayer*>(object.cast<Layer<float>*>());
  layer->self = object;
  return {layer, [object](Layer<float>*) mutable { object = py::object(); }};
}

}  // namespace

void BindPythonLayer(py::class_<Layer<float>, shared_ptr<Layer<float>>>& layer) {
  layer.def(py::init(
      [](const LayerParameter& param) -> Layer<float>* { return new PythonLayer(param); }));
  // What a subclass inherits does nothing; a built-in layer's methods are Caffe's.
  for (auto [name, method] : {std::pair("setup", &Layer<float>::LayerSetUp),
                              std::pair("reshape", &Layer<float>::Reshape)}) {
    layer.def(name, [method = method](Layer<float>& self, PythonLayer::Blobs bottom,
                                      PythonLayer::Blobs top) {
      if (!dynamic_cast<PythonLayer*>(&self)) (self.*method)(bottom, top);
    });
  }
  LayerRegistry<float>::AddCreator("Python", CreatePythonLayer);
}

}  // namespace caffe::python
