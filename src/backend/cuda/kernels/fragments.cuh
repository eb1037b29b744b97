// A warp's 8 x 8 matrices of 16-bit elements, one register a thread each, as the tensor cores take them.
// A thread holds row lane / 4, and columns lane % 4 * 2 and the next.
#pragma once

#include "common.cuh"

// Four matrices. Lanes 8 * i to 8 * i + 7 give the shared addresses of matrix i's rows.
template <bool Transposed = false>
DEVICE void load_matrices(unsigned (&to)[4], unsigned row) {
#define LOAD(suffix)                                                                        \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                         \
               : "r"(row)                                                                   \
               : "memory")
  if constexpr (Transposed) {
    LOAD(".trans");
  } else {
    LOAD("");
  }
#undef LOAD
}

DEVICE void load_two_matrices(unsigned& first, unsigned& second, unsigned row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(first), "=r"(second)
               : "r"(row)
               : "memory");
}

template <bool Transposed = false>
DEVICE void store_matrices(unsigned row, const unsigned (&from)[4]) {
#if __CUDA_ARCH__ < 900
  static_assert(!Transposed);
  UNROLL for (int i = 0; i < 4; ++i) {
    const unsigned to = __shfl_sync(~0U, row, 8 * i + threadIdx.x % 32 / 4) + threadIdx.x % 4 * 4;
    asm volatile("st.shared.b32 [%0], %1;" ::"r"(to), "r"(from[i]) : "memory");
  }
#else
#define STORE(suffix)                                                                                   \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row), \
               "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])                                   \
               : "memory")
  if constexpr (Transposed) {
    STORE(".trans");
  } else {
    STORE("");
  }
#undef STORE
#endif
}

DEVICE Pack<float, 2> from_halves(unsigned pair) {
  Raw<float16, 2> raw;
  raw.pairs[0] = pair;
  return widen(raw);
}

// sum (16 x 8) += a (16 rows of 32 bytes) * b (8 rows of 32 bytes). Floats are multiplied as TF32.
template <class Data = float16>
DEVICE void multiply_add(float (&sum)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#define MMA(shape_and_types)                                                                       \
  asm("mma.sync.aligned." shape_and_types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])                                     \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (kSame<Data, float>) {
    MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
  } else {
    MMA("m16n8k16.row.col.f32.f16.f16.f32");
  }
#undef MMA
}

// The same for levels, with int8 weights as b.
template <class Data>
DEVICE void multiply_add(int (&sum)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#define MMA(type)                                                     \
  asm("mma.sync.aligned.m16n8k32.row.col.s32." type                   \
      ".s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+r"(sum[0]), "+r"(sum[1]), "+r"(sum[2]), "+r"(sum[3])        \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (kSame<Data, int8>) {
    MMA("s8");
  } else {
    MMA("u8");
  }
#undef MMA
}

// FP16 with rows of 16 bytes.
DEVICE void multiply_add(float (&sum)[4], unsigned a0, unsigned a1, unsigned b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a0), "r"(a1), "r"(b));
}

// Hopper's wgmma multiplies tiles in shared memory whose rows, of RowBytes, are swizzled by their address.
// So a tile may start at any row.
template <int RowBytes>
DEVICE uint64 describe_tile(unsigned address) {
  constexpr uint64 kSwizzle = RowBytes == 128 ? 1 : RowBytes == 64 ? 2 : 3;
  constexpr uint64 kEightRowStride = 8 * RowBytes / 16;
  return kSwizzle << 62 | kEightRowStride << 32 | 1U << 16 | (address & 0x3FFFF) >> 4;
}
template <int RowBytes>
DEVICE int swizzled(int row, int chunk) {
  return row * RowBytes + (chunk ^ (row * RowBytes / 128 & (RowBytes / 16 - 1))) * 16;
}
DEVICE void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}
DEVICE void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
template <int Pending>
DEVICE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}
// Keeps the compiler from moving a use of the sums across this point.
template <class Sum, int Rows, int Columns>
DEVICE void pin(Sum (&sums)[Rows][Columns][4]) {
  UNROLL for (auto& row : sums) {
    UNROLL for (auto& block : row) {
      UNROLL for (Sum& sum : block) {
        if constexpr (kSame<Sum, float>) {
          asm volatile("" : "+f"(sum)::"memory");
        } else {
          asm volatile("" : "+r"(sum)::"memory");
        }
      }
    }
  }
}
