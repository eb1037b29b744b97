// A depthwise convolution, the 1x1 one after it and perhaps the convolution before it, as one kernel in FP16.
// A block makes a tile of pixels, a chunk of the middle channels at a time, and those channels never leave
// shared memory. `Tile` is a generated struct; plan/fused_kernels.cpp explains its members.
#pragma once

#include "copies.cuh"
#include "fragments.cuh"
#include "tile_output.cuh"

struct FusedArguments {
  LayerArguments project;  // Its data is the first layer's.
  const char* depthwise_weights;
  const char* depthwise_bias;
  const char* expand_weights;
  const char* expand_bias;
};

// A warp's part of a matrix product of Rows x Columns.
template <int Rows, int Columns, int Warps, int WarpColumns>
struct WarpShare {
  static constexpr int kWarpRows = Warps / WarpColumns;
  static constexpr int kBlockRows = ceil_div(ceil_div(Rows, 16), kWarpRows);
  static constexpr int kBlockColumns = Columns / 8 / WarpColumns;
  using Sums = float[kBlockRows][kBlockColumns][4];

  static DEVICE int first_row(int m) { return (threadIdx.x / 32 / WarpColumns + m * kWarpRows) * 16; }
  static DEVICE int first_column(int n) { return (threadIdx.x / 32 % WarpColumns * kBlockColumns + n) * 8; }
  // The row whose address this lane gives to load_matrices.
  static DEVICE int lane_row(int m) {
    return min(first_row(m) + static_cast<int>(threadIdx.x % 16), Rows - 1);
  }

  // Adds 16 terms to every sum. `left` gives the address of a block's lane_row.
  template <int RightPitch, class Left>
  static DEVICE void add(Sums& sums, Left left, unsigned right) {
    const int lane = threadIdx.x % 32;
    unsigned a[kBlockRows][4];
    UNROLL for (int m = 0; m < kBlockRows; ++m) load_matrices(a[m], left(m) + lane / 16 * 16);
    UNROLL for (int n = 0; n < kBlockColumns; n += 2) {
      const bool is_pair = n + 1 < kBlockColumns;
      unsigned b[4];
      load_matrices(b, right + (first_column(n) + lane % 8 + (is_pair ? lane / 16 * 8 : 0)) * RightPitch +
                           lane / 8 % 2 * 16);
      UNROLL for (int m = 0; m < kBlockRows; ++m) {
        multiply_add(sums[m][n], a[m], b[0], b[1]);
        if (is_pair) multiply_add(sums[m][n + 1], a[m], b[2], b[3]);
      }
    }
  }
};

// Without a first layer, `Expand` is `Depthwise` and is ignored.
template <class Expand, class Depthwise, class Project, class Tile>
class FusedBlock {
 public:
  DEVICE FusedBlock(const FusedArguments& arguments, const CacheHints& hints, char* shared)
      : arguments_(arguments), shared_(shared) {
    constexpr int kAcross = ceil_div(Depthwise::kOutputWidth, Tile::kWidth);
    constexpr int kDown = ceil_div(Depthwise::kOutputHeight, Tile::kHeight);
    const unsigned tile = hints.block() / Tile::kSplit;
    left_ = tile % kAcross * Tile::kWidth;
    top_ = tile / kAcross % kDown * Tile::kHeight;
    image_ = tile / (kAcross * kDown);
  }

  DEVICE void run() {
    UNROLL for (int chunk = 0; chunk < kAhead; ++chunk) fetch_weights(chunk);
    fetch_floats<kTaps>(0, arguments_.depthwise_weights);
    fetch_floats<1>(kTaps, arguments_.depthwise_bias);
    if constexpr (kExpands) fetch_floats<1>(kTaps + 1, arguments_.expand_bias);
    TileOutput<Project, kThreads, kPixels, Tile::kColumns, Tile::kSplit> output(
        arguments_.project, shared_, 0, 0, [&](int row) { return pixel_of(row); });
    const unsigned in_picture = kExpands ? find_picture() : 0;
    await_inputs();
    if constexpr (kExpands) fetch_input();
    UNROLL for (int chunk = 0; chunk < kAhead; ++chunk) {
      if constexpr (!kExpands) fetch_middle(chunk);
      commit_copies();
    }
    if constexpr (output.kEarlyResiduals) output.fetch_residuals();

    typename Projection::Sums sums = {};
    NO_UNROLL for (int chunk = 0; chunk < kChunks; ++chunk) {
      await_copies<kAhead - 1>();
      __syncthreads();
      if (kAhead < kChunks && chunk + kAhead < kChunks) {
        fetch_weights(chunk + kAhead);
        if constexpr (!kExpands) fetch_middle(chunk + kAhead);
      }
      commit_copies();
      if constexpr (kExpands) {
        expand(chunk, in_picture);
        __syncthreads();
      }
      filter(chunk);
      __syncthreads();
      project(chunk, sums);
    }

    __syncthreads();
    UNROLL for (int m = 0; m < Projection::kBlockRows; ++m) {
      if (Projection::first_row(m) < kPixels)
        output.put(Projection::first_row(m), Projection::first_column(0), sums[m]);
    }
    output.write();
  }

 private:
  static constexpr bool kExpands = Tile::kExpandWarpColumns > 0;
  static constexpr int kThreads = 32 * Tile::kWarps;
  static constexpr int kPixels = Tile::kHeight * Tile::kWidth;
  static constexpr int kChunks = ceil_div(Depthwise::kOutputs, Tile::kChunk* Tile::kSplit);
  static constexpr bool kWholeChunks = kChunks * Tile::kChunk * Tile::kSplit == Depthwise::kRealOutputs;
  static constexpr int kAhead = kChunks <= Tile::kStages ? kChunks : Tile::kStages - 1;
  static constexpr int kStride = Depthwise::kStrideX;
  static constexpr int kTaps = Depthwise::kKernelHeight * Depthwise::kKernelWidth;
  static constexpr int kExpandTaps = Expand::kKernelHeight * Expand::kKernelWidth;

  // The halo is the middle tensor's pixels that the tile reads.
  static constexpr int kHaloHeight = (Tile::kHeight - 1) * kStride + Depthwise::kKernelHeight;
  static constexpr int kHaloWidth = (Tile::kWidth - 1) * kStride + Depthwise::kKernelWidth;
  static constexpr int kHalo = kHaloHeight * kHaloWidth;
  static constexpr int kInputWidth = kHaloWidth + Expand::kKernelWidth - 1;
  static constexpr int kInputPixels = (kHaloHeight + Expand::kKernelHeight - 1) * kInputWidth;
  static constexpr int kInputs = round_up(Expand::kInputs, 16);

  // Rows are 16 bytes longer than they need be, which spreads them over the banks.
  static constexpr int kPitch = 2 * Tile::kChunk + 16;
  static constexpr int kInputPitch = 2 * kInputs + 16;
  static constexpr int kExpandPitch = 2 * kExpandTaps * kInputs + 16;

  // A stage holds a chunk's weights of the 1x1 layer, then those of the first layer or else the halo.
  static constexpr int kStageRest = Tile::kColumns * kPitch;
  static constexpr int kStageBytes = kStageRest + (kExpands ? Tile::kChunk * kExpandPitch : kHalo * kPitch);
  // Rows of floats for all the block's channels: each depthwise tap, its bias, and the first layer's bias.
  static constexpr int kOwnChannels = kChunks * Tile::kChunk;
  static constexpr int kFloats = Tile::kStages * kStageBytes;
  static constexpr int kFiltered = kFloats + 4 * (kTaps + 2) * kOwnChannels;
  static constexpr int kExpanded = kFiltered + kPixels * kPitch;
  static constexpr int kInput = kExpanded + kHalo * kPitch;
  static_assert((kExpands ? kInput + kInputPixels * kInputPitch : kExpanded) <= Tile::kSharedBytes);

  using Expansion = WarpShare<kHalo, Tile::kChunk, Tile::kWarps, larger(Tile::kExpandWarpColumns, 1)>;
  static_assert(!kExpands || Expansion::kBlockRows <= 16);
  using Projection = WarpShare<kPixels, Tile::kColumns, Tile::kWarps, Tile::kProjectWarpColumns>;

  DEVICE char* stage(unsigned chunk) const { return shared_ + chunk % Tile::kStages * kStageBytes; }
  DEVICE float* floats(int row, int chunk) const {
    return reinterpret_cast<float*>(shared_ + kFloats) + row * kOwnChannels + chunk * Tile::kChunk;
  }
  DEVICE char* halo(int chunk) const { return kExpands ? shared_ + kExpanded : stage(chunk) + kStageRest; }
  static DEVICE unsigned first_channel(unsigned chunk) {
    return (blockIdx.x % Tile::kSplit * kChunks + chunk) * Tile::kChunk;
  }
  static DEVICE bool exists(int channel) { return kWholeChunks || channel < Depthwise::kOutputs; }

  DEVICE int pixel_of(unsigned row) const {
    const int y = top_ + row / Tile::kWidth;
    const int x = left_ + row % Tile::kWidth;
    const bool valid = y < Depthwise::kOutputHeight && x < Depthwise::kOutputWidth;
    return valid ? (image_ * Depthwise::kOutputHeight + y) * Depthwise::kOutputWidth + x : -1;
  }

  // At stride 2 a halo row has its even columns first, so that a tap reads neighbouring slots.
  static constexpr int kEvenColumns = ceil_div(kHaloWidth, kStride);
  static DEVICE constexpr int slot_of_column(int x) { return x % kStride * kEvenColumns + x / kStride; }
  static DEVICE int2 place_of(unsigned slot) {
    const int at = slot % kHaloWidth;
    return make_int2(kStride == 1 || at < kEvenColumns ? at * kStride : (at - kEvenColumns) * 2 + 1,
                     slot / kHaloWidth);
  }
  DEVICE int2 in_middle_tensor(int2 place) const {
    return make_int2(left_ * kStride - Depthwise::kPadLeft + place.x,
                     top_ * kStride - Depthwise::kPadTop + place.y);
  }

  // Where 16 bytes come from, in units of 16 bytes. If not valid they are zeros.
  struct Source {
    bool valid;
    unsigned offset;
  };

  template <int Rows, int Pieces, int Pitch, class SourceOf>
  static DEVICE void fetch(void* to, const char* from, SourceOf source_of) {
    _Pragma("unroll 4") for (unsigned first = 0; first < Rows * Pieces; first += kThreads) {
      const unsigned at = first + threadIdx.x;
      if (Rows * Pieces % kThreads != 0 && at >= Rows * Pieces) break;
      const auto [valid, offset] = source_of(at / Pieces, at % Pieces);
      copy_async<false>(static_cast<char*>(to) + at / Pieces * Pitch + at % Pieces * 16,
                        from + (valid ? offset : 0) * 16ULL, valid);
    }
  }

  template <int Rows>
  DEVICE void fetch_floats(int first_row, const char* from) const {
    const unsigned first = first_channel(0);
    fetch<Rows, kOwnChannels / 4, 4 * kOwnChannels>(
        floats(first_row, 0), from, [&](unsigned row, unsigned piece) {
          return Source{exists(first + 4 * piece), row * (Depthwise::kOutputs / 4) + first / 4 + piece};
        });
  }

  DEVICE void fetch_weights(int chunk) const {
    const unsigned first = first_channel(chunk);
    if constexpr (kExpands) {
      fetch<Tile::kChunk, kExpandTaps * kInputs / 8, kExpandPitch>(
          stage(chunk) + kStageRest, arguments_.expand_weights, [&](unsigned row, unsigned piece) {
            const unsigned tap = piece / (kInputs / 8);
            const unsigned pack = piece % (kInputs / 8);
            return Source{exists(first + row) && pack < Expand::kInputs / 8,
                          ((first + row) * kExpandTaps + tap) * (Expand::kInputs / 8) + pack};
          });
    }
    fetch<Tile::kColumns, Tile::kChunk / 8, kPitch>(
        stage(chunk), arguments_.project.weights, [&](unsigned row, unsigned piece) {
          const bool valid =
              (Tile::kColumns == Project::kOutputs || row < Project::kOutputs) && exists(first + 8 * piece);
          return Source{valid, row * (Project::kInputs / 8) + first / 8 + piece};
        });
  }

  template <class Layer>
  DEVICE Source data_source(int2 at, unsigned pack) const {
    return {inside(at.y, Layer::kHeight) && inside(at.x, Layer::kWidth) && pack < Layer::kInputs / 8,
            ((image_ * Layer::kHeight + at.y) * Layer::kWidth + at.x) * (Layer::kDataPitch / 8) + pack};
  }

  DEVICE void fetch_middle(int chunk) const {
    fetch<kHalo, Tile::kChunk / 8, kPitch>(halo(chunk), arguments_.project.data, [&](int slot, int piece) {
      return data_source<Depthwise>(in_middle_tensor(place_of(slot)), first_channel(chunk) / 8 + piece);
    });
  }

  // For a 1x1 layer the input lies in the halo's order, and otherwise row by row.
  DEVICE void fetch_input() const {
    fetch<kInputPixels, kInputs / 8, kInputPitch>(
        shared_ + kInput, arguments_.project.data, [&](unsigned slot, int piece) {
          const int2 at = in_middle_tensor(
              kExpandTaps == 1 ? place_of(slot) : make_int2(slot % kInputWidth, slot / kInputWidth));
          return data_source<Expand>(make_int2(at.x - Expand::kPadLeft, at.y - Expand::kPadTop), piece);
        });
  }

  template <class Layer>
  static DEVICE unsigned activate(int channel, float low, float high) {
    const unsigned halves = Layer::half_epilogue({{low, high}}, {});
    const int real = Depthwise::kRealOutputs - channel;
    return kWholeChunks || real > 1 ? halves : real == 1 ? halves & 0xFFFF : 0;
  }

  // A bit for each row of the expansion that this thread holds, which is clear in the depthwise layer's
  // padding.
  DEVICE unsigned find_picture() const {
    unsigned bits = 0;
    UNROLL for (int m = 0; m < Expansion::kBlockRows; m += 2) {
      const int2 at = in_middle_tensor(place_of(Expansion::lane_row(m + threadIdx.x % 32 / 16)));
      const unsigned rows =
          __ballot_sync(~0U, inside(at.y, Depthwise::kHeight) && inside(at.x, Depthwise::kWidth));
      // Gathers bits 0, 8, 16 and 24.
      bits |= (rows >> threadIdx.x % 32 / 4 & 0x01010101U) * 0x10204080U >> 28 << 2 * m;
    }
    return bits;
  }

  DEVICE void expand(int chunk, unsigned in_picture) const {
    const int lane = threadIdx.x % 32;
    typename Expansion::Sums sums;
    unsigned rows[Expansion::kBlockRows];
    UNROLL for (int m = 0; m < Expansion::kBlockRows; ++m) {
      const int slot = Expansion::lane_row(m);
      const int2 place = place_of(slot);
      rows[m] = shared_address(shared_) + kInput +
                (kExpandTaps == 1 ? slot : place.y * kInputWidth + place.x) * kInputPitch;
    }
    UNROLL for (int n = 0; n < Expansion::kBlockColumns; ++n) {
      const auto bias =
          load<float, 2>(floats(kTaps + 1, chunk) + Expansion::first_column(0) + lane % 4 * 2, 8 * n);
      UNROLL for (int j = 0; j < 4 * Expansion::kBlockRows; ++j) sums[j / 4][n][j % 4] = bias[j % 2];
    }
    UNROLL for (int term = 0; term < kExpandTaps * kInputs; term += 16) {
      const int tap = term / kInputs;
      const int shift = (tap / Expand::kKernelWidth * kInputWidth + tap % Expand::kKernelWidth) * kInputPitch;
      Expansion::template add<kExpandPitch>(
          sums, [&](int m) { return rows[m] + shift + term % kInputs * 2; },
          shared_address(stage(chunk)) + kStageRest + term * 2);
    }
    // Rows past the end, and the last block of an odd number, repeat what comes before them.
    UNROLL for (int m = 0; m < Expansion::kBlockRows; ++m) {
      const unsigned row =
          shared_address(halo(chunk)) + Expansion::lane_row(m) * kPitch + Expansion::first_column(0) * 2;
      UNROLL for (int n = 0; n < Expansion::kBlockColumns; n += 2) {
        const bool is_pair = n + 1 < Expansion::kBlockColumns;
        unsigned pairs[4];
        UNROLL for (int i = 0; i < 4; ++i) {
          const int block = is_pair ? n + i / 2 : n;
          const float* pair = sums[m][block] + i % 2 * 2;
          pairs[i] = activate<Expand>(first_channel(chunk) + Expansion::first_column(block) + lane % 4 * 2,
                                      pair[0], pair[1]);
          if ((in_picture >> (2 * m + i % 2) & 1) == 0) pairs[i] = 0;
        }
        store_matrices(row + (is_pair ? lane / 16 * 16 : 0) + 16 * n, pairs);
      }
    }
  }

  // The depthwise layer runs on the tensor cores too, with each tap of eight channels as a diagonal matrix.
  // The 16 rows of a product are strips of Tile::kStrip pixels, one above the other, which share their loads.
  static constexpr int kStrips = kPixels / Tile::kStrip;

  DEVICE void filter(int chunk) const {
    constexpr int kWarpRows = Tile::kWarps / Tile::kFilterWarpColumns;
    const int warp = threadIdx.x / 32;
    const int lane = threadIdx.x % 32;
    const unsigned diagonal = lane % 4 == lane / 8 ? 0xFFFFU << lane / 4 % 2 * 16 : 0;
    _Pragma("unroll 2") for (int first = 0; first < Tile::kChunk; first += 8 * Tile::kFilterWarpColumns) {
      const int column = first + warp % Tile::kFilterWarpColumns * 8;
      const float* weights = floats(0, chunk) + column + lane / 4;
      unsigned taps[kTaps];
      UNROLL for (int tap = 0; tap < kTaps; ++tap) {
        const float weight = weights[tap * kOwnChannels];
        taps[tap] = to_halves(weight, weight) & diagonal;
      }
      const auto bias = load<float, 2>(floats(kTaps, chunk), column + lane % 4 * 2);
      _Pragma("unroll 2") for (int round = 0; round < ceil_div(kStrips, 16 * kWarpRows); ++round) {
        const int strip = (round * kWarpRows + warp / Tile::kFilterWarpColumns) * 16;
        if (kStrips % (16 * kWarpRows) == 0 || strip < kStrips)
          filter_strips(chunk, strip, column, taps, bias);
      }
    }
  }

  DEVICE void filter_strips(int chunk, int first_strip, int column, const unsigned (&taps)[kTaps],
                            const Pack<float, 2>& bias) const {
    const int lane = threadIdx.x % 32;
    const unsigned strip = min(first_strip + lane % 16, kStrips - 1);
    const int slot = strip / Tile::kWidth * (Tile::kStrip * kStride * kHaloWidth) + strip % Tile::kWidth;
    const unsigned corner = shared_address(halo(chunk)) + slot * kPitch + column * 2;
    float sums[Tile::kStrip][4];
    UNROLL for (int j = 0; j < 4 * Tile::kStrip; ++j) sums[j / 4][j % 4] = bias[j % 2];
    UNROLL for (int dy = 0; dy < (Tile::kStrip - 1) * kStride + Depthwise::kKernelHeight; ++dy) {
      UNROLL for (int dx = 0; dx < Depthwise::kKernelWidth; dx += 2) {
        const bool is_pair = dx + 1 < Depthwise::kKernelWidth;
        const unsigned row = corner + (dy * kHaloWidth + slot_of_column(dx)) * kPitch;
        unsigned a[4];
        is_pair ? load_matrices(a, row + lane / 16 * slot_of_column(1) * kPitch)
                : load_two_matrices(a[0], a[1], row);
        UNROLL for (int y = 0; y < Tile::kStrip; ++y) {
          if (!inside(dy - y * kStride, Depthwise::kKernelHeight)) continue;
          const unsigned* tap = taps + (dy - y * kStride) * Depthwise::kKernelWidth + dx;
          is_pair ? multiply_add(sums[y], a, tap[0], tap[1]) : multiply_add(sums[y], a[0], a[1], tap[0]);
        }
      }
    }
    const unsigned top = shared_address(shared_) + kFiltered +
                         (strip + strip / Tile::kWidth * (Tile::kStrip - 1) * Tile::kWidth) * kPitch +
                         column * 2;
    UNROLL for (int y = 0; y < Tile::kStrip; y += 2) {
      const bool is_pair = y + 1 < Tile::kStrip;
      unsigned pairs[4];
      UNROLL for (int i = 0; i < 4; ++i) {
        const float* pair = sums[is_pair ? y + i / 2 : y] + i % 2 * 2;
        pairs[i] = activate<Depthwise>(first_channel(chunk) + column + lane % 4 * 2, pair[0], pair[1]);
      }
      store_matrices(top + (y + (is_pair ? lane / 16 : 0)) * Tile::kWidth * kPitch, pairs);
    }
  }

  DEVICE void project(int chunk, typename Projection::Sums& sums) const {
    UNROLL for (int term = 0; term < Tile::kChunk; term += 16) {
      Projection::template add<kPitch>(
          sums,
          [&](int m) {
            return shared_address(shared_) + kFiltered + Projection::lane_row(m) * kPitch + term * 2;
          },
          shared_address(stage(chunk)) + term * 2);
    }
  }

  const FusedArguments& arguments_;
  char* shared_;
  int image_, top_, left_;
};
