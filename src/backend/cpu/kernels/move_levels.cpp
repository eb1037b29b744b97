#include "backend/cpu/kernels/bytes.h"

// Jobs whose results are some of their input's bytes.
namespace boxkiln::cpu {
namespace BOXKILN_ISA {
namespace {

/// Calls `action(source, target)` with the start of each row.
template <class Action>
BOXKILN_INLINE void for_rows(CopyBytesJob job, Action action) {
  for (Index plane = 0; plane < job.sizes[0]; ++plane) {
    const Byte* source = job.source + plane * job.source_strides[0];
    Byte* target = job.target + plane * job.target_strides[0];
    for (Index row = 0; row < job.sizes[1]; ++row)
      action(source + row * job.source_strides[1], target + row * job.target_strides[1]);
  }
}

void copy_rows(const CopyBytesJob& job) {
  const Index columns = job.sizes[2];
  with_piece<sizeof(Vec)>(columns, [&]<int kPiece>() {
    for_rows(job, [columns](const Byte* source, Byte* target) {
      for_pieces<kPiece>(columns,
                         [&](Index at) { store_bytes(target + at, load_bytes<kPiece>(source + at)); });
    });
  });
}

/// The rows of this job are the two columns of the original, as in a channel shuffle.
void interleave_two(CopyBytesJob job) {
  const Index columns = job.sizes[2];
  const Index second = job.source_strides[1];
  job.sizes[1] = 1;
  with_piece<sizeof(Quad)>(columns, [&]<int kPiece>() {
    for_rows(job, [columns, second](const Byte* source, Byte* target) {
      for_pieces<kPiece>(columns, [&](Index at) {
        const Bytes<kPiece> a = load_bytes<kPiece>(source + at);
        const Bytes<kPiece> b = load_bytes<kPiece>(source + second + at);
        if constexpr (kPiece == sizeof(Quad)) {
          store_bytes(target + 2 * at,
                      __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23));
          store_bytes(target + 2 * at + kPiece, __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27,
                                                                        12, 28, 13, 29, 14, 30, 15, 31));
        } else {
          store_bytes(target + 2 * at, interleaved<kPiece>(a, b));
        }
      });
    });
  });
}

void run(CopyBytesJob job) {
  const auto is_adjacent = [&] { return job.source_strides[2] == 1 && job.target_strides[2] == 1; };
  if (!is_adjacent() && job.sizes[2] < job.sizes[1] && job.sizes[2] < 8) {
    for (Triple* axes : {&job.sizes, &job.source_strides, &job.target_strides})
      std::swap((*axes)[1], (*axes)[2]);
  }
  if (is_adjacent()) return copy_rows(job);
  const Index columns = job.sizes[2];
  const Index source_step = job.source_strides[2];
  const Index target_step = job.target_strides[2];
  if (job.sizes[1] == 2 && job.target_strides[1] == 1 && target_step == 2 && source_step == 1)
    return interleave_two(job);
  if (source_step == 0 && target_step == 1)
    return for_rows(job, [=](const Byte* source, Byte* target) { std::memset(target, *source, columns); });
  for_rows(job, [=](const Byte* source, Byte* target) {
#pragma GCC unroll 4
    for (Index column = 0; column < columns; ++column)
      target[column * target_step] = source[column * source_step];
  });
}

template <int kPiece>
void pool_row(MaxLevelsJob job, Index image, Index row) {
  const Byte sign = sign_bit(job.input.element);
  const Index row_step = job.rows.dilation * job.input.row_stride;
  const Index column_step = job.columns.dilation * job.input.column_stride;
  const Interval rows = job.rows.taps(row);
  for (Index column = 0; column < job.columns.output; ++column) {
    const Interval columns = job.columns.taps(column);
    const Byte* corner = job.input.at(image, job.rows.origin(row), job.columns.origin(column));
    Byte* output = job.output.at(image, row, column);
    for_pieces<kPiece>(job.channels, [&](Index channel) {
      Bytes<kPiece> largest{};
      for (Index y = rows.begin; y < rows.end; ++y) {
        for (Index x = columns.begin; x < columns.end; ++x) {
          const Bytes<kPiece> levels =
              load_bytes<kPiece>(corner + y * row_step + x * column_step + channel) ^ sign;
          largest = levels > largest ? levels : largest;
        }
      }
      store_bytes(output + channel, largest ^ sign);
    });
  }
}

void run(const MaxLevelsJob& job) {
  with_piece<sizeof(Vec)>(job.channels, [&]<int kPiece>() {
    for (Index line = job.lines.begin; line < job.lines.end; ++line)
      pool_row<kPiece>(job, line / job.rows.output, line % job.rows.output);
  });
}

}  // namespace
}  // namespace BOXKILN_ISA

BOXKILN_KERNEL(CopyBytesJob)
BOXKILN_KERNEL(MaxLevelsJob)

}  // namespace boxkiln::cpu
