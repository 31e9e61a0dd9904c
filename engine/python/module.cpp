// The module's functions, and the entry to upstream's tools.
#include <csignal>

#include "caffe/util/benchmark.hpp"
#include "engine/base/gpu.hpp"
#include "engine/base/random.hpp"
#include "engine/base/run.hpp"
#include "engine/data/data_layer.hpp"
#include "engine/hooks/events.hpp"
#include "engine/python/binding.hpp"

using Main = int(int argc, char** argv);
Main caffe_main, extract_features_main, upgrade_net_proto_binary_main, upgrade_net_proto_text_main,
    upgrade_solver_proto_text_main;

namespace caffe::python {
namespace {

struct NoNccl {};

// The first argument names it.
int RunTool(vector<string> arguments) {
  const map<string, Main*> tools = {{"caffe", caffe_main},
                                    {"extract_features", extract_features_main},
                                    {"upgrade_net_proto_binary", upgrade_net_proto_binary_main},
                                    {"upgrade_net_proto_text", upgrade_net_proto_text_main},
                                    {"upgrade_solver_proto_text", upgrade_solver_proto_text_main}};
  for (int number : {SIGINT, SIGPIPE}) std::signal(number, SIG_DFL);  // Python changed these.
  static vector<string> kept;  // glog holds on to the program's name.
  kept = std::move(arguments);
  vector<char*> argv;
  for (string& argument : kept) argv.push_back(argument.data());
  argv.push_back(nullptr);
  try {
    return tools.at(kept.at(0))(kept.size(), argv.data());
  } catch (const std::exception& error) {
    Event event;
    event.set_kind(Event::FAILED);
    const auto text = py::bytes(error.what()).attr("decode")("utf-8", "replace");
    event.set_message(text.cast<string>());
    events::Report(event);
    throw;
  }
}

void InitLog(std::optional<int> level, std::optional<bool> to_stderr) {
  if (level) FLAGS_minloglevel = *level;
  if (to_stderr) FLAGS_logtostderr = *to_stderr;
  static std::once_flag once;
  std::call_once(once, [] { google::InitGoogleLogging("caffe"); });
}

string DecodeImages(const LayerParameter& layer) {
  try {
    const auto decode = py::module_::import("caffe.plugins").attr("load")("database_for_layer");
    return decode(py::bytes(layer.SerializeAsString())).cast<Path>();
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_ValueError) && !error.matches(PyExc_OSError)) throw;
    throw Error(py::str(error.value()).cast<string>());
  }
}

// Before a process first uses a GPU. A GPU that is left unused is named once.
void VetGpus() {
  static bool vetted = false;  // The GIL guards it.
  if (vetted) return;
  vector<string> models;
  for (int device = 0; device < GpuCount(); ++device) models.push_back(DescribeGpu(device));
  if (!models.empty()) {
    const auto vet = py::module_::import("caffe.plugins").attr("load")("gpu_problem");
    if (const auto problem = vet(models).cast<string>(); !problem.empty()) RejectGpus(problem);
  }
  if (!std::exchange(vetted, true) && !GpuProblem().empty())
    std::cerr << "caffe: No GPU is used, as " << GpuProblem() << "." << std::endl;
}

}  // namespace

PYBIND11_MODULE(_caffe, module) {
  // Scripts that parse Caffe's logs expect glog's older prefix.
  gflags::SetCommandLineOption("log_year_in_prefix", "false");
  module.attr("__version__") = AS_STRING(CAFFE_VERSION);
  py::register_exception<Error>(module, "Error", PyExc_RuntimeError);

  decode_images = DecodeImages;

  module.def("run_tool", RunTool);
  module.def("init_log", InitLog, py::arg("level") = py::none(), py::arg("stderr") = py::none());
  module.def("log", [](const string& text) { LOG(INFO) << text; });
  module.def("has_nccl", [] { return false; });
  module.def("gpu_count", [] { return VetGpus(), GpuCount(); });
  module.def("why_no_gpu", WhyNoGpu);
  module.def("set_mode_cpu", [] { Caffe::set_mode(Caffe::CPU); });
  module.def("set_mode_gpu", [] { VetGpus(), RequireGpu(0), Caffe::set_mode(Caffe::GPU); });
  module.def("in_gpu_mode", [] { return Caffe::mode() == Caffe::GPU; });
  module.def(
      "set_quiet", [](bool quiet) { return std::exchange(quiet_log, quiet); },
      "Hides or shows this thread's INFO lines, and returns the earlier setting.");
  module.def("set_device", [](int device) { VetGpus(), Caffe::SetDevice(device); });
  module.def("set_random_seed",
             [](unsigned seed) { Caffe::set_random_seed(Run::Get().seed = seed); });
  module.def("random_key", RandomKey, "64 random bits from Caffe's seeded generator.");
  module.def(
      "solver_iteration", [] { return Run::Get().iteration; }, "-1 outside a solver's step.");
  module.def("solver_count", Caffe::solver_count);
  module.def("set_solver_count", Caffe::set_solver_count);
  module.def("solver_rank", Caffe::solver_rank);
  module.def("set_solver_rank", Caffe::set_solver_rank);
  module.def("set_multiprocess", Caffe::set_multiprocess);
  module.def("layer_type_list", LayerRegistry<float>::LayerTypeList);

  py::class_<LayerParameter>(module, "LayerParameter");
  py::class_<NoNccl>(module, "NCCL");  // pycaffe.py imports the name.
  py::class_<Timer>(module, "Timer")
      .def(py::init())
      .def("start", &Timer::Start)
      .def("stop", &Timer::Stop)
      .def_property_readonly("ms", &Timer::MilliSeconds);
  BindNets(module);
  BindSolvers(module);
}

}  // namespace caffe::python
