#include "backend/cpu/kernels/simd.h"

namespace boxkiln::cpu {
namespace BOXKILN_ISA {
namespace {

/// One plane of a CopyJob.
struct Plane {
  Index rows;
  Index columns;
  const float* source;
  Index source_row;
  Index source_column;
  float* target;
  Index target_row;
  Index target_column;
};

/// `read(row, column)` gives the piece of type V that starts there.
template <class V, class Read>
BOXKILN_INLINE void write_rows(const Plane& plane, Read read) {
  for (Index row = 0; row < plane.rows; ++row) {
    const float* from = plane.source + row * plane.source_row;
    float* to = plane.target + row * plane.target_row;
    for_pieces<sizeof(V) / sizeof(float)>(plane.columns, [&](Index at) { store(to + at, read(from, at)); });
  }
}

template <class V>
void copy_rows(Plane plane) {
  write_rows<V>(plane, [](const float* from, Index at) { return load<V>(from + at); });
}

template <class V>
void fill_rows(Plane plane) {
  write_rows<V>(plane, [](const float* from, Index) {
    std::int32_t bits = 0;
    std::memcpy(&bits, from, sizeof bits);
    const Ints filled = bits + Ints{};
    V piece;
    std::memcpy(&piece, &filled, sizeof piece);
    return piece;
  });
}

void copy_even_columns(Plane plane) {
  write_rows<Vec>(plane, [](const float* from, Index at) {
    // The second load starts one early, to end on the last element that is needed.
    return shuffle(load(from + 2 * at), load(from + 2 * at + kLanes - 1),
                   [](int lane) { return 2 * lane + (lane >= kLanes / 2 ? 1 : 0); });
  });
}

void interleave_two(Plane plane) {
  for_pieces<kLanes>(plane.rows, [&](Index row) {
    const Vec a = load(plane.source + row);
    const Vec b = load(plane.source + plane.source_column + row);
    store(plane.target + 2 * row, shuffle(a, b, [](int lane) { return lane / 2 + lane % 2 * kLanes; }));
    store(plane.target + 2 * row + kLanes,
          shuffle(a, b, [](int lane) { return (kLanes + lane) / 2 + lane % 2 * kLanes; }));
  });
}

void transpose(Plane plane) {
  for_pieces<4>(plane.rows, [&](Index row) {
    for_pieces<4>(plane.columns, [&](Index column) {
      const auto read = [&](int line) {
        return load<Quad>(plane.source + (column + line) * plane.source_column + row);
      };
      const auto write = [&](int line, Quad value) {
        store(plane.target + (row + line) * plane.target_row + column, value);
      };
      const Quad low[] = {__builtin_shufflevector(read(0), read(1), 0, 4, 1, 5),
                          __builtin_shufflevector(read(2), read(3), 0, 4, 1, 5)};
      const Quad high[] = {__builtin_shufflevector(read(0), read(1), 2, 6, 3, 7),
                           __builtin_shufflevector(read(2), read(3), 2, 6, 3, 7)};
      write(0, __builtin_shufflevector(low[0], low[1], 0, 1, 4, 5));
      write(1, __builtin_shufflevector(low[0], low[1], 2, 3, 6, 7));
      write(2, __builtin_shufflevector(high[0], high[1], 0, 1, 4, 5));
      write(3, __builtin_shufflevector(high[0], high[1], 2, 3, 6, 7));
    });
  });
}

void copy_singly(Plane plane) {
  if (plane.columns < plane.rows && plane.columns < 8) {
    plane = {plane.columns,    plane.rows,   plane.source,        plane.source_column,
             plane.source_row, plane.target, plane.target_column, plane.target_row};
  }
  for (Index row = 0; row < plane.rows; ++row) {
    const float* from = plane.source + row * plane.source_row;
    float* to = plane.target + row * plane.target_row;
#pragma GCC unroll 4
    for (Index column = 0; column < plane.columns; ++column) {
      std::memcpy(to + column * plane.target_column, from + column * plane.source_column, sizeof(float));
    }
  }
}

using PlaneKernel = void (*)(Plane);

PlaneKernel kernel_for(const Plane& plane) {
  if (plane.target_column != 1) return copy_singly;
  if (plane.columns == 2 && plane.target_row == 2 && plane.source_row == 1 && plane.rows >= kLanes)
    return interleave_two;
  if (plane.columns < 4) return copy_singly;
  if (plane.columns >= kLanes) {
    if (plane.source_column == 1) return copy_rows<Vec>;
    if (plane.source_column == 0) return fill_rows<Vec>;
    if (plane.source_column == 2) return copy_even_columns;
  }
  if (plane.source_column == 1) return copy_rows<Quad>;
  if (plane.source_column == 0) return fill_rows<Quad>;
  return plane.source_row == 1 && plane.rows >= 4 ? transpose : copy_singly;
}

void run(const CopyJob& job) {
  Plane plane{job.sizes[1],          job.sizes[2],          job.source,
              job.source_strides[1], job.source_strides[2], job.target,
              job.target_strides[1], job.target_strides[2]};
  const PlaneKernel kernel = kernel_for(plane);
  for (Index index = 0; index < job.sizes[0]; ++index) {
    kernel(plane);
    plane.source += job.source_strides[0];
    plane.target += job.target_strides[0];
  }
}

}  // namespace
}  // namespace BOXKILN_ISA

BOXKILN_KERNEL(CopyJob)

}  // namespace boxkiln::cpu
