// Three ways to multiply two tiles in shared memory. A tile's rows are 128 bytes of the summed axis, in
// 16-byte chunks swizzled against bank conflicts. All three leave their sums in the layout of mma.sync:
// sums[m][n] holds rows lane / 4 and lane / 4 + 8, and columns lane % 4 * 2 and the next, of a 16 x 8 block.
#pragma once

#include "copies.cuh"
#include "fragments.cuh"

constexpr int kRowBytes = 128;
constexpr int kRowChunks = 8;

template <class Sum, int Rows, int Columns, int WarpRows, int WarpColumns>
struct WarpTiles {
  static constexpr int kThreads = WarpRows * WarpColumns * 32;
  static constexpr int kBlockRows = Rows / WarpRows / 16;
  static constexpr int kBlockColumns = Columns / WarpColumns / 8;
  static constexpr bool kAsynchronous = false;

  Sum sums[kBlockRows][kBlockColumns][4] = {};

  static DEVICE int first_row(int m) { return (threadIdx.x / 32 % WarpRows * kBlockRows + m) * 16; }
  static DEVICE int first_column(int n) { return (threadIdx.x / 32 / WarpRows * kBlockColumns + n) * 8; }
  static DEVICE void publish() {}
  template <int Pending>
  DEVICE void finish() {}
};

// True FP32, on the ordinary cores.
template <int Rows, int Columns, int WarpRows, int WarpColumns>
struct FmaProduct : WarpTiles<float, Rows, Columns, WarpRows, WarpColumns> {
  using Tiles = WarpTiles<float, Rows, Columns, WarpRows, WarpColumns>;

  template <int Chunks>
  DEVICE void add(const char* left, const char* right) {
    const int lane = threadIdx.x % 32;
    _Pragma("unroll 2") for (int chunk = 0; chunk < Chunks; ++chunk) {
      Pack<float, 4> a[Tiles::kBlockRows * 2];
      UNROLL for (int m = 0; m < Tiles::kBlockRows * 2; ++m) {
        a[m] = load<float, 4>(left + swizzled<kRowBytes>(Tiles::first_row(0) + m * 8 + lane / 4, chunk), 0);
      }
      UNROLL for (int n = 0; n < Tiles::kBlockColumns * 2; ++n) {
        const int column = Tiles::first_column(n / 2) + lane % 4 * 2 + n % 2;
        const auto b = load<float, 4>(right + swizzled<kRowBytes>(column, chunk), 0);
        UNROLL for (int m = 0; m < Tiles::kBlockRows * 2; ++m) {
          UNROLL for (int k = 0; k < 4; ++k) this->sums[m / 2][n / 2][m % 2 * 2 + n % 2] += a[m][k] * b[k];
        }
      }
    }
  }
};

// INT8, FP16 or TF32 with mma.sync. All take 32 bytes of each row at a time.
template <class Data, class Sum, int Rows, int Columns, int WarpRows, int WarpColumns>
struct MmaProduct : WarpTiles<Sum, Rows, Columns, WarpRows, WarpColumns> {
  using Tiles = WarpTiles<Sum, Rows, Columns, WarpRows, WarpColumns>;

  static DEVICE void load_fragments(unsigned (&to)[4], const char* row) {
    load_matrices(to, shared_address(row));
    if constexpr (kSame<Data, float>) {
      // The tensor cores would truncate, which shrinks every layer's output.
      UNROLL for (unsigned& bits : to) asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) :
                                           "f"(__uint_as_float(bits)));
    }
  }

  template <int Chunks>
  DEVICE void add(const char* left, const char* right) {
    const int lane = threadIdx.x % 32;
    UNROLL for (int chunk = 0; chunk < Chunks; chunk += 2) {
      unsigned a[Tiles::kBlockRows][4];
      UNROLL for (int m = 0; m < Tiles::kBlockRows; ++m) {
        load_fragments(a[m], left + swizzled<kRowBytes>(Tiles::first_row(m) + lane % 16, chunk + lane / 16));
      }
      UNROLL for (int n = 0; n < Tiles::kBlockColumns; n += 2) {
        unsigned b[4];
        const int column = Tiles::first_column(n) + lane % 8 + lane / 16 * 8;
        load_fragments(b, right + swizzled<kRowBytes>(column, chunk + lane / 8 % 2));
        UNROLL for (int m = 0; m < Tiles::kBlockRows; ++m) {
          multiply_add<Data>(this->sums[m][n], a[m], b[0], b[1]);
          multiply_add<Data>(this->sums[m][n + 1], a[m], b[2], b[3]);
        }
      }
    }
  }
};

// INT8 or FP16 with Hopper's wgmma. `Instruction` spells out the instruction for this number of columns.
template <class Instruction, class Sum, int Rows, int Columns, int Warps>
struct WgmmaProduct : WarpTiles<Sum, Rows, Columns, Warps, 1> {
  using Tiles = WarpTiles<Sum, Rows, Columns, Warps, 1>;
  static constexpr bool kAsynchronous = true;

  static DEVICE int group_row(int m) { return (threadIdx.x / 128 * Tiles::kBlockRows + m) * 64; }
  static DEVICE int first_row(int m) { return group_row(m) + threadIdx.x / 32 % 4 * 16; }
  static DEVICE void publish() { publish_to_engines(); }
  static DEVICE uint64 describe(const char* tile) { return describe_tile<kRowBytes>(shared_address(tile)); }

  template <int Chunks>
  DEVICE void add(const char* left, const char* right) {
    begin_products();
    UNROLL for (int chunk = 0; chunk < Chunks; chunk += 2) {
      UNROLL for (int m = 0; m < Tiles::kBlockRows; ++m) {
        Instruction::run(this->sums[m], describe(left + group_row(m) * kRowBytes) + chunk,
                         describe(right) + chunk);
      }
    }
    commit_products();
  }

  template <int Pending>
  DEVICE void finish() {
    await_products<Pending>();
    if constexpr (Pending == 0) pin(this->sums);
  }
};
