#include "engine/core/parallel_for.hpp"

#include <dnnl.h>

namespace caffe {

Isa BestIsa() {
  static const Isa best = HasIsa(dnnl_cpu_isa_avx512_core) ? Isa::kAvx512
                          : HasIsa(dnnl_cpu_isa_avx2)      ? Isa::kAvx2
                                                           : Isa::kBaseline;
  return best;
}

// oneDNN numbers each instruction set so that it includes the bits of those it extends.
bool HasIsa(int isa) { return (dnnl_get_effective_cpu_isa() & isa) == isa; }

}  // namespace caffe
