// The matrices of Winograd's minimal filtering F(m, r), and their application to tiles.
// Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", CVPR 2016:
//
//   y = A' [(G g G') . (B' d B)] A
//
// for an r x r filter g, an n x n input tile d and an m x m output tile y, with n = m + r - 1.
// They come from interpolation at n points: infinity, 0 when n is even, and +-1, +-2, +-1/2.
// More than eight points would lose too many of float's digits.
#pragma once

#include <algorithm>
#include <cstdint>

#include "engine/base/device.hpp"

namespace caffe::fast::winograd {

template <int Rows, int Columns>
struct Table {
  static constexpr int rows = Rows, columns = Columns;
  float at[Rows][Columns] = {};

  constexpr Table<Columns, Rows> transposed() const {
    Table<Columns, Rows> result;
    for (int i = 0; i < Rows; ++i) {
      for (int j = 0; j < Columns; ++j) result.at[j][i] = at[i][j];
    }
    return result;
  }
};

// Finite point i of n. Opposite points are neighbours, and share their even and odd sums.
constexpr double Point(int i, int n) {
  constexpr double kPoints[] = {1, -1, 2, -2, 0.5, -0.5};
  return n % 2 == 0 && i == n - 2 ? 0 : kPoints[i];
}

// Row i evaluates a polynomial of `Terms` coefficients at point i. `for_filter` also divides by
// Lagrange's denominator.
template <int N, int Terms>
constexpr Table<N, Terms> Evaluation(bool for_filter) {
  Table<N, Terms> table;
  for (int i = 0; i < N - 1; ++i) {
    double value = 1;
    for (int k = 0; for_filter && k < N - 1; ++k) {
      if (k != i) value /= Point(i, N) - Point(k, N);
    }
    for (int j = 0; j < Terms; ++j, value *= Point(i, N)) table.at[i][j] = value;
  }
  table.at[N - 1][Terms - 1] = 1;
  return table;
}

// Row i holds the coefficients of the product of (x - p) over the finite points p other than i.
template <int N>
constexpr Table<N, N> Interpolation() {
  Table<N, N> table;
  for (int i = 0; i < N; ++i) {
    table.at[i][0] = 1;
    for (int k = 0; k < N - 1; ++k) {
      for (int j = N - 1; k != i && j >= 0; --j) {
        table.at[i][j] = (j ? table.at[i][j - 1] : 0) - Point(k, N) * table.at[i][j];
      }
    }
  }
  return table;
}

template <int N>
inline constexpr auto kInput = Interpolation<N>();  // B'
template <int N, int R>
inline constexpr auto kFilter = Evaluation<N, R>(true);  // G
template <int N, int R>
inline constexpr auto kFilterGradient = kFilter<N, R>.transposed();  // G'
template <int N, int M>
inline constexpr auto kOutputGradient = Evaluation<N, M>(false);  // A
template <int N, int M>
inline constexpr auto kOutput = kOutputGradient<N, M>.transposed();  // A'

// The dot product of row i with x. Once unrolled, zeros vanish. Terms are grouped so that the
// compiler sees the sums that opposite points share: neighbouring columns of equal size first, and
// otherwise even and odd columns apart, each led by a positive coefficient.
template <int Rows, int Columns>
CAFFE_HOST_DEVICE inline float RowTimes(const Table<Rows, Columns>& table, int i, const float* x) {
  float sums[2] = {-0.f, -0.f}, signs[2] = {0, 0};
  CAFFE_UNROLL
  for (int j = 0; j < Columns; ++j) {
    constexpr bool kPointsAcross = Rows < Columns;
    const bool paired = kPointsAcross && j < (Columns - 1) / 2 * 2;
    const float weight = table.at[i][j];
    if (weight == 0 || (paired && j % 2)) continue;
    const float value = !paired                           ? x[j]
                        : weight * table.at[i][j + 1] > 0 ? x[j] + x[j + 1]
                                                          : x[j] - x[j + 1];
    const int half = kPointsAcross ? 0 : j % 2;
    if (signs[half] == 0) signs[half] = weight > 0 ? 1 : -1;
    sums[half] += signs[half] * weight * value;
  }
  if (signs[0] == 0 || signs[1] == 0) return signs[0] ? signs[0] * sums[0] : signs[1] * sums[1];
  return signs[0] * sums[0] + signs[1] * sums[1];
}

}  // namespace caffe::fast::winograd
