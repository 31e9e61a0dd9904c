// Solver and its six kinds.
#include "caffe/sgd_solvers.hpp"
#include "caffe/util/upgrade_proto.hpp"
#include "engine/python/binding.hpp"

namespace caffe::python {
namespace {

using S = Solver<float>;

struct StepCallback : S::Callback {
  StepCallback(py::object start, py::object gradients_ready)
      : start(start), gradients_ready(gradients_ready) {}
  void on_start() override { SettleViews(), start(); }
  void on_gradients_ready() override { SettleViews(), gradients_ready(); }
  py::object start, gradients_ready;
};

// Ctrl-C raises KeyboardInterrupt between iterations.
template <typename Kind>
Kind* Interruptible(Kind* solver) {
  solver->SetActionFunction([] {
    if (PyErr_CheckSignals()) throw py::error_already_set();
    return SolverAction::NONE;
  });
  return solver;
}

template <typename Kind, typename Base = SGDSolver<float>>
auto BindKind(py::module_& module, const char* name) {
  return py::class_<Kind, Base, shared_ptr<Kind>>(module, name).def(py::init([](const Path& file) {
    return Interruptible(new Kind(file.string()));
  }));
}

}  // namespace

void BindSolvers(py::module_& module) {
  py::class_<SolverParameter>(module, "SolverParameter")
      .def_property_readonly("max_iter", &SolverParameter::max_iter)
      .def_property_readonly("display", &SolverParameter::display)
      .def_property_readonly("layer_wise_reduce", &SolverParameter::layer_wise_reduce)
      .def_property("base_lr", &SolverParameter::base_lr, &SolverParameter::set_base_lr);

  py::class_<S, shared_ptr<S>>(module, "Solver", py::dynamic_attr())
      .def_property_readonly("net", &S::net)
      .def_property_readonly("test_nets", &S::test_nets)
      .def_property_readonly("iter", &S::iter)
      .def_property_readonly("param", &S::param)
      .def("add_callback",
           [](S& solver, py::object on_start, py::object on_gradients_ready) {
             solver.add_callback(new StepCallback(on_start, on_gradients_ready));
           })
      .def(
          "solve",
          [](S& solver, std::optional<Path> state) {
            solver.Solve(state ? state->c_str() : nullptr);
          },
          py::arg("resume_file") = py::none(), Settling())
      .def("step", &S::Step, Settling())
      .def("restore", [](S& solver, const Path& state) { solver.Restore(state.c_str()); })
      .def("snapshot", &S::Snapshot)
      .def("share_weights",
           [](S& solver, Net<float>& net) { net.ShareTrainedLayersWith(solver.net().get()); })
      .def("apply_update", &S::ApplyUpdate, Settling());

  BindKind<SGDSolver<float>, S>(module, "SGDSolver")
      .def_property_readonly("lr", &SGDSolver<float>::GetLearningRate);
  BindKind<NesterovSolver<float>>(module, "NesterovSolver");
  BindKind<AdaGradSolver<float>>(module, "AdaGradSolver");
  BindKind<RMSPropSolver<float>>(module, "RMSPropSolver");
  BindKind<AdaDeltaSolver<float>>(module, "AdaDeltaSolver");
  BindKind<AdamSolver<float>>(module, "AdamSolver");

  module.def("get_solver", [](const Path& file) {
    SolverParameter param;
    ReadSolverParamsFromTextFileOrDie(file.string(), &param);
    return shared_ptr<S>(Interruptible(SolverRegistry<float>::CreateSolver(param)));
  });
}

}  // namespace caffe::python
