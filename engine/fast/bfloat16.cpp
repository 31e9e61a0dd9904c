#include "engine/fast/bfloat16.hpp"

#include <cmath>
#include <mutex>

#include "engine/base/errors.hpp"
#include "engine/fast/gemm_kernel.hpp"

namespace caffe::fast::bfloat16 {
namespace {

using namespace onednn;
using Type = dnnl::memory::data_type;

}  // namespace

Type OperandType() {
  if (!Wanted()) return Type::f32;
  if (HasIsa(dnnl_cpu_isa_avx512_core_bf16)) return Type::bf16;
  static std::once_flag once;
  std::call_once(once, [] {
    LOG(WARNING) << "This processor has no bfloat16 instructions: 'precision: BFLOAT16' will be "
                    "slower than FLOAT32.";
  });
  return Type::f32;
}

dnnl::memory Operand(const dnnl::memory::desc& taken, const dnnl::memory& values) {
  if (!Wanted() || taken.get_data_type() == Type::bf16) return As(taken, values);
  // oneDNN's own conversion is very slow on these processors.
  const dnnl::memory rounded(values.get_desc(), Engine());
  const auto* in = static_cast<const float*>(values.get_data_handle());
  auto* out = static_cast<uint32_t*>(rounded.get_data_handle());
  ParallelMap(values.get_desc().get_size() / sizeof(float),
              [=](int64_t i) { out[i] = gemm::Rounded(in[i]); });
  return As(taken, rounded);
}

// The ratios of the instructions' peak rates, halved for AMX. Without them, all is rounded.
double Speedup() {
  if (!Wanted()) return 1;
  return OperandType() == Type::f32 ? INFINITY : HasIsa(dnnl_cpu_isa_avx512_core_amx) ? 8 : 2;
}

void Multiply(int64_t m, int64_t n, int64_t k, Matrix a, Matrix b, float* c) {
  if (!Wanted()) return Gemm(m, n, k, a, b, c, n);
  if (OperandType() == Type::bf16 && !HasIsa(dnnl_cpu_isa_avx512_core_amx) && a.column_stride == 1)
    return Gemm(m, n, k, a, b, c, n, false, true);
  const auto operand = [](int64_t rows, int64_t columns, Matrix matrix) {
    const dnnl::memory::dims sizes{rows, columns}, strides{matrix.row_stride, matrix.column_stride};
    return Operand({sizes, OperandType(), strides}, Wrap({sizes, Type::f32, strides}, matrix.data));
  };
  const dnnl::memory left = operand(m, k, a), right = operand(k, n, b);
  const dnnl::memory out = Wrap({{m, n}, Type::f32, dnnl::memory::format_tag::ab}, c);
  Execute(dnnl::matmul({Engine(), left.get_desc(), right.get_desc(), out.get_desc()}),
          {{DNNL_ARG_SRC, left}, {DNNL_ARG_WEIGHTS, right}, {DNNL_ARG_DST, out}});
}

}  // namespace caffe::fast::bfloat16
