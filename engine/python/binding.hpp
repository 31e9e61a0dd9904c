// pycaffe's native module, `caffe._caffe`: upstream's interface, on pybind11.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>
#include <pybind11/stl_bind.h>

#include "caffe/net.hpp"

PYBIND11_DECLARE_HOLDER_TYPE(T, boost::shared_ptr<T>)
PYBIND11_MAKE_OPAQUE(std::vector<boost::shared_ptr<caffe::Blob<float>>>)
PYBIND11_MAKE_OPAQUE(std::vector<boost::shared_ptr<caffe::Blob<double>>>)

namespace caffe::python {

namespace py = pybind11;
using Path = std::filesystem::path;

// NumPy arrays look straight into blobs. Whenever control returns to Python, the blobs that arrays
// look into are brought back to Caffe's layout.
void SettleViews();
struct SettleOnReturn {
  ~SettleOnReturn() { SettleViews(); }
};
using Settling = py::call_guard<SettleOnReturn>;

void BindNets(py::module_& module);
void BindSolvers(py::module_& module);
void BindPythonLayer(py::class_<Layer<float>, shared_ptr<Layer<float>>>& layer);

}  // namespace caffe::python
