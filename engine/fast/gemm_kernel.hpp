// The innermost step of a matrix product: six rows by one panel, held in vector registers.
#pragma once

#include <cstring>

#include "engine/base/parallel_for.hpp"
#include "engine/fast/gemm.hpp"

namespace caffe::fast::gemm {

constexpr int kRows = 6;

// AVX-512 has 32 registers, and the others 16: kRows x kVectors of them hold the sums.
template <int Lanes>
struct Shape {
  static constexpr int kLanes = Lanes, kVectors = Lanes == 16 ? 4 : 2, kWidth = kLanes * kVectors;
};

// body(Shape) on this thread, compiled for the processor's vectors.
template <typename Body>
void WithShape(const Body& body) {
#ifdef __x86_64__
  if (BestIsa() == Isa::kAvx512)
    return isa::Avx512([&](int64_t, int64_t) { body(Shape<16>()); }, 0, 0);
  if (BestIsa() == Isa::kAvx2) return isa::Avx2([&](int64_t, int64_t) { body(Shape<8>()); }, 0, 0);
#endif
  isa::Baseline([&](int64_t, int64_t) { body(Shape<4>()); }, 0, 0);
}

inline uint32_t BitsOf(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof(bits));
  return bits;
}

// To the nearest bfloat16, ties to even, in the upper half.
inline uint32_t Rounded(float value) {
  const uint32_t bits = BitsOf(value);
  return (value != value ? 0x7FC00000 : bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000;
}

inline float Pair(float first, float second) {
  const uint32_t bits = Rounded(first) >> 16 | Rounded(second);
  float pair;
  memcpy(&pair, &bits, sizeof(pair));
  return pair;
}

struct Tile {
  int rows, columns;  // at most kRows, and a panel's width
  int64_t depth;
  Matrix a;
  const float* panel;
  float* c;
  int64_t c_stride;
  bool add;
  const float* upcoming;  // `depth` floats from here are fetched meanwhile
};

// With Paired, each value of both operands is two bfloat16 values (AVX-512 only).
template <int Lanes, int Vectors, bool Paired = false>
inline void MultiplyTile(const Tile& tile) {
  if constexpr (Vectors > 1) {
    if (tile.columns <= (Vectors - 1) * Lanes)
      return MultiplyTile<Lanes, Vectors - 1, Paired>(tile);
  }
  typedef float Vector __attribute__((vector_size(Lanes * sizeof(float)), aligned(sizeof(float))));
  Vector sums[kRows][Vectors] = {};
  const float* rows[kRows];  // Missing rows repeat the last, and are not stored.
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
    rows[r] = tile.a.data + std::min(r, tile.rows - 1) * tile.a.row_stride;
    __builtin_prefetch(tile.c + r * tile.c_stride, 1);
  }
  const Vector* b = reinterpret_cast<const Vector*>(tile.panel);
  const int64_t step = tile.a.column_stride;
#pragma GCC unroll 4
  for (int64_t i = 0; i < tile.depth * step; i += step, b += Vectors) {
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        if constexpr (Paired) {
          typedef uint32_t Bits __attribute__((vector_size(Lanes * sizeof(float))));
          const Bits pair = Bits{} + BitsOf(rows[r][i]);
          Vector sum = sums[r][v];
          asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(pair), "v"(b[v]));
          sums[r][v] = sum;
        } else {
          sums[r][v] += rows[r][i] * b[v];
        }
      }
    }
  }
  for (int64_t i = 0; i < tile.depth; i += 16) __builtin_prefetch(tile.upcoming + i, 0, 2);

  const bool whole = tile.rows == kRows && tile.columns == Vectors * Lanes;
  float edge[kRows][Vectors * Lanes];
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
    Vector* out = reinterpret_cast<Vector*>(whole ? tile.c + r * tile.c_stride : edge[r]);
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) out[v] = whole && tile.add ? out[v] + sums[r][v] : sums[r][v];
  }
  for (int r = 0; !whole && r < tile.rows; ++r) {
    float* out = tile.c + r * tile.c_stride;
    for (int j = 0; j < tile.columns; ++j) out[j] = tile.add ? out[j] + edge[r][j] : edge[r][j];
  }
}

}  // namespace caffe::fast::gemm
