// `precision: BFLOAT16`: the operands of convolutions and inner products are rounded to bfloat16,
// and summed in float32. A processor without bfloat16 instructions multiplies the same rounded
// operands in float32, so that the solver means the same everywhere; it gains no speed.
#pragma once

#include "engine/base/run.hpp"
#include "engine/fast/gemm.hpp"
#include "engine/fast/onednn.hpp"

namespace caffe::fast::bfloat16 {

inline bool Wanted() { return Run::Get().precision == SolverParameter::BFLOAT16; }

// The type in which primitives take their operands now.
dnnl::memory::data_type OperandType();

// `values` in the layout and type that a primitive takes, rounded if that is wanted.
dnnl::memory Operand(const dnnl::memory::desc& taken, const dnnl::memory& values);

// About how much faster direct convolution is now than in float32.
double Speedup();

// c (m x n) = a * b, in the precision that is wanted.
void Multiply(int64_t m, int64_t n, int64_t k, Matrix a, Matrix b, float* c);

}  // namespace caffe::fast::bfloat16
