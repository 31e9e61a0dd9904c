#include "engine/fast/gemm.hpp"

#include <dnnl.h>

#include "engine/core/errors.hpp"

namespace caffe::fast {

void Gemm(int64_t m, int64_t n, int64_t k, Matrix a, Matrix b, float* c, int64_t c_stride,
          bool add) {
  const bool a_plain = a.column_stride == 1 && a.row_stride >= k,
             b_plain = b.column_stride == 1 && b.row_stride >= n;
  CHECK_EQ(dnnl_success, dnnl_sgemm(a_plain ? 'N' : 'T', b_plain ? 'N' : 'T', m, n, k, 1, a.data,
                                    a_plain ? a.row_stride : a.column_stride, b.data,
                                    b_plain ? b.row_stride : b.column_stride, add, c, c_stride));
}

}  // namespace caffe::fast
