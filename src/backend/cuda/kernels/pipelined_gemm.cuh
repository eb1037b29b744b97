// FP16 or INT8 convolution for Hopper. Each warp has one job: two feed rings of shared memory through the
// copy engine, warpgroups multiply with wgmma, and others write finished tiles out. A block takes tile after
// tile, and two teams of warpgroups may take turns, so that one multiplies while the other finishes.
// `Tile` is a generated struct; plan/pipelined_kernels.cpp explains its members.
#pragma once

#include "copies.cuh"
#include "fragments.cuh"
#include "tile_output.cuh"

struct PipelinedArguments {
  TensorMap data, weights, output, residual;
  LayerArguments layer;
};

// Slots that one side fills and the other drains, in order. `use` counts on from 0.
template <int Slots, int SlotBytes>
struct Ring {
  unsigned first_slot;
  Barrier barriers;

  DEVICE unsigned slot(unsigned use) const { return first_slot + use % Slots * SlotBytes; }
  DEVICE Barrier filled(unsigned use) const { return barriers[use % Slots]; }
  DEVICE Barrier drained(unsigned use) const { return barriers[Slots + use % Slots]; }
  DEVICE void await_filled(unsigned use) const { filled(use).await(use / Slots); }
  DEVICE void await_drained(unsigned use) const { drained(use).await(use / Slots); }
  DEVICE void await_free(unsigned use) const { drained(use).await(use / Slots + 1); }
  DEVICE void initialize(int drainers) const {
    for (int index = threadIdx.x; index < 2 * Slots; index += 32)
      barriers[index].initialize(index < Slots ? 1 : drainers);
  }
};

template <class Layer, class Tile, class Instruction>
class PipelinedGemm {
 public:
  DEVICE PipelinedGemm(const PipelinedArguments& arguments, const CacheHints& hints, char* shared)
      : arguments_(arguments), hints_(hints), shared_(shared) {
    data_.first_slot = shared_address(shared);
    weights_.first_slot = data_.first_slot + Tile::kDataSlots * Tile::kDataSlotBytes;
    results_.first_slot = weights_.first_slot + kWeightSlots * kWeightSlotBytes;
    nowhere_ = data_.first_slot + Tile::kBarrierOffset;
    turns_ = {nowhere_ + 16};
    data_.barriers = turns_[2];
    weights_.barriers = data_.barriers[2 * Tile::kDataSlots];
    results_.barriers = weights_.barriers[2 * kWeightSlots];
  }

  DEVICE void run() {
    // The shuffle tells the compiler that the value is uniform.
    const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
    if (warp == 0) {
      data_.initialize(kTeamWarps);
      weights_.initialize(kTeamWarps);
      results_.initialize(kTeamWarps);
      if (threadIdx.x < 2) turns_[threadIdx.x].initialize(kTeamWarps);
      publish_to_engines();
    }
    __syncthreads();
    const int job = warp - Tile::kTeams * kTeamWarps;
    if (job < 0) {
      compute(warp / kTeamWarps, warp % kTeamWarps);
    } else if (is_elected()) {
      if (job == 0) {
        feed_weights();
      } else if (job == 1) {
        feed_data();
      } else if constexpr (Tile::kStaged) {
        write_results(job - 2);
      }
    }
  }

 private:
  static constexpr bool kPatches = Tile::kWidth > 0;
  static constexpr int kTeamWarps = 4 * Tile::kGroups;
  static constexpr int kTaps = Layer::kKernelHeight * Layer::kKernelWidth;
  static constexpr int kPixels = Layer::kBatch * Layer::kOutputHeight * Layer::kOutputWidth;
  using Sum = typename Layer::Sum;
  static constexpr int kDataBytes = sizeof(typename Layer::Data);
  static constexpr int kResultBytes = sizeof(typename Layer::Output);
  static constexpr int kRowBytes = kDataBytes * Tile::kDepth;

  // A load of data serves every tap if it is a patch, and otherwise one.
  static constexpr int kChunks = ceil_div(Layer::kInputs, Tile::kDepth);
  static constexpr int kLoadTaps = kPatches ? kTaps : 1;
  static constexpr int kLoads = kChunks * kTaps / kLoadTaps / Tile::kSplit;
  static constexpr bool kResident = Tile::kWeightSlots == 0;
  static constexpr int kWeightSlots = kResident ? 1 : Tile::kWeightSlots;
  static constexpr int kWeightBytes = Tile::kChannels * kRowBytes;
  static constexpr int kWeightSlotBytes = round_up(kWeightBytes * (kResident ? kLoads * kLoadTaps : 1), 1024);

  // A strided layer has one patch for each remainder of y and x, so that a tap is always a plain shift.
  static constexpr int kPatchWidth =
      Tile::kWidth + (Layer::kKernelWidth - 1) * Layer::kDilationX / Layer::kStrideX;
  static constexpr int kPatchHeight =
      Tile::kHeight + (Layer::kKernelHeight - 1) * Layer::kDilationY / Layer::kStrideY;
  static constexpr int kPhases = kPatches ? Layer::kStrideY * Layer::kStrideX : 1;
  static constexpr int kPhaseBytes = Tile::kDataSlotBytes / kPhases;

  static constexpr int kColumnTiles = ceil_div(Layer::kOutputs, Tile::kChannels);
  static constexpr int kAcross = kPatches ? ceil_div(Layer::kOutputWidth, larger(Tile::kWidth, 1)) : 1;
  static constexpr int kDown = kPatches ? ceil_div(Layer::kOutputHeight, larger(Tile::kHeight, 1)) : 1;
  static constexpr int kTiles =
      kColumnTiles * (kPatches ? Layer::kBatch * kDown * kAcross : ceil_div(kPixels, Tile::kPositions));

  // wgmma's M is the channels if the operands are swapped, and otherwise the positions.
  static constexpr int kBlockRows =
      (Tile::kSwapped ? Tile::kChannels : Tile::kPositions) / 64 / Tile::kGroups;
  static constexpr int kBlockColumns = (Tile::kSwapped ? Tile::kPositions : Tile::kChannels) / 8;
  using Sums = Sum[kBlockRows][kBlockColumns][4];

  // Results wait in panels of a few channels, which the copy engine takes one by one.
  static constexpr int kResultRows = kPatches ? Tile::kHeight * Tile::kWidth : Tile::kPositions;
  static constexpr int kPanels = Tile::kChannels / Tile::kPanel;
  static constexpr int kPanelBytes = round_up(kResultRows * Tile::kPanel * kResultBytes, 1024);
  // One store_matrices takes so many blocks of sums.
  static constexpr bool kWritesLevels = kIsLevel<typename Layer::Output>;
  static constexpr int kBlocksAtOnce = kWritesLevels ? 4 : 2;
  static constexpr int kChunkChannels = 16 / kResultBytes;

  static DEVICE bool is_elected() {
    unsigned elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
    return elected != 0;
  }

  static DEVICE unsigned tile_of(unsigned turn) { return (blockIdx.x + turn * Tile::kBlocks) / Tile::kSplit; }
  static DEVICE bool has_turn(unsigned turn) {
    return Tile::kBlocks == kTiles * Tile::kSplit ? turn == 0 : tile_of(turn) < kTiles;
  }
  static DEVICE int first_load() { return blockIdx.x % Tile::kSplit * kLoads; }

  // In the output: channel, x, y and image. Without patches all pixels count as one row.
  DEVICE int4 corner_of(unsigned turn) const {
    const unsigned tile = hints_.backwards ? kTiles - 1 - tile_of(turn) : tile_of(turn);
    const unsigned place = tile / kColumnTiles;
    const int channel = tile % kColumnTiles * Tile::kChannels;
    if constexpr (!kPatches) return make_int4(channel, place * Tile::kPositions, 0, 0);
    return make_int4(channel, place % kAcross * Tile::kWidth, place / kAcross % kDown * Tile::kHeight,
                     place / (kAcross * kDown));
  }

  DEVICE void feed_weights() const {
    if constexpr (kResident) weights_.filled(0).arrive_expecting(kLoads * kLoadTaps * kWeightBytes);
    unsigned use = 0;
    for (unsigned turn = 0; kResident ? turn == 0 : has_turn(turn); ++turn) {
      const int channel = corner_of(turn).x;
      NO_UNROLL for (unsigned step = 0; step < kLoads * kLoadTaps; ++step, ++use) {
        if constexpr (!kResident) {
          // A block that had no room to start early must not keep its first data queueing behind weights.
          if (Tile::kResidentBlocks == 1 && use == 2) await_inputs();
          weights_.await_free(use);
          weights_.filled(use).arrive_expecting(kWeightBytes);
        }
        const unsigned at = first_load() * kLoadTaps + step;
        arguments_.weights.load(weights_.slot(use) + (kResident ? step * kWeightBytes : 0),
                                make_int4(at / kTaps * Tile::kDepth, at % kTaps, channel, 0),
                                weights_.filled(use));
      }
    }
  }

  DEVICE int4 window_of(unsigned turn) const {
    int4 at = corner_of(turn);
    if constexpr (Layer::kPointwise) return at;
    if constexpr (!kPatches) {
      const unsigned row = static_cast<unsigned>(at.y) / Layer::kOutputWidth;
      at = make_int4(0, at.y - row * Layer::kOutputWidth, row % Layer::kOutputHeight,
                     row / Layer::kOutputHeight);
    }
    return make_int4(0, at.y * Layer::kStrideX - Layer::kPadLeft, at.z * Layer::kStrideY - Layer::kPadTop,
                     at.w);
  }

  DEVICE void feed_data() const {
    arguments_.data.prefetch();
    int4 at = window_of(0);
    await_inputs();
    unsigned use = 0;
    for (unsigned turn = 0; has_turn(turn); at = window_of(++turn)) {
      NO_UNROLL for (unsigned load = first_load(); load < first_load() + kLoads; ++load, ++use) {
        const unsigned to = data_.slot(use);
        const Barrier filled = data_.filled(use);
        if (use >= Tile::kDataSlots) data_.await_free(use);
        filled.arrive_expecting((kPatches ? kPhases * kPatchHeight * kPatchWidth : Tile::kPositions) *
                                kRowBytes);
        at.x = load * kLoadTaps / kTaps * Tile::kDepth;
        if constexpr (kPatches || Layer::kPointwise) {
          UNROLL for (int phase = 0; phase < kPhases; ++phase) {
            const int4 from =
                make_int4(at.x, at.y + phase % Layer::kStrideX, at.z + phase / Layer::kStrideX, at.w);
            arguments_.data.load(to + phase * kPhaseBytes, from, filled);
          }
        } else {
          arguments_.data.load_tap(to, at, load % Layer::kKernelWidth * Layer::kDilationX,
                                   load % kTaps / Layer::kKernelWidth * Layer::kDilationY, filled);
        }
      }
    }
  }

  // A team's slot is filled with the residual, and drained by the team leaving its results in the same place.
  DEVICE void write_results(int team) const {
    arguments_.output.prefetch();
    if constexpr (Layer::kResidualPitch != 0) arguments_.residual.prefetch();
    await_inputs();
    for (unsigned turn = team; has_turn(turn); turn += Tile::kTeams) {
      const int4 corner = corner_of(turn);
      const auto each_panel = [&](auto copy) {
        UNROLL for (int panel = 0; panel < kPanels; ++panel) {
          copy(results_.slot(turn) + panel * kPanelBytes,
               make_int4(corner.x + panel * Tile::kPanel, corner.y, corner.z, corner.w));
        }
      };
      if constexpr (Layer::kResidualPitch == 0) {
        results_.filled(turn).arrive();
      } else {
        results_.filled(turn).arrive_expecting(kResultRows * Tile::kChannels * kResultBytes);
        each_panel([&](unsigned to, int4 at) { arguments_.residual.load(to, at, results_.filled(turn)); });
      }
      results_.await_drained(turn);
      each_panel([&](unsigned from, int4 at) { arguments_.output.store(from, at); });
      await_stores();
    }
  }

  static DEVICE void signal(Barrier barrier) {
    if (threadIdx.x % 32 == 0) barrier.arrive();
  }

  static DEVICE constexpr unsigned tap_offset(unsigned tap) {
    const unsigned dy = tap / Layer::kKernelWidth * Layer::kDilationY;
    const unsigned dx = tap % Layer::kKernelWidth * Layer::kDilationX;
    return (dy % Layer::kStrideY * Layer::kStrideX + dx % Layer::kStrideX) * kPhaseBytes +
           (dy / Layer::kStrideY * kPatchWidth + dx / Layer::kStrideX) * kRowBytes;
  }

  // A slot is given back one step late, since the tensor cores are kept one step ahead.
  template <int Depth>
  DEVICE void multiply_load(Sums& sums, int group, unsigned turn, int load) const {
    const unsigned use = turn * kLoads + load;
    const int group_offset = group * kBlockRows * 64 * kRowBytes;
    const uint64 data = describe_tile<kRowBytes>(data_.slot(use) + (Tile::kSwapped ? 0 : group_offset));
    data_.await_filled(use);
    // Unrolling is most of the time to compile, and only short products need all of it.
    constexpr int kUnrolled = kBlockRows * kBlockColumns * Depth * kDataBytes / 32 * kLoadTaps > 160
                                  ? smaller(Layer::kKernelWidth, kLoadTaps)
                                  : kLoadTaps;
    NO_UNROLL for (unsigned first = 0; first < kLoadTaps; first += kUnrolled) {
      UNROLL for (int next = 0; next < kUnrolled; ++next) {
        const unsigned tap = first + next;
        const unsigned step = use * kLoadTaps + tap;
        const unsigned slot = weights_.slot(step) + (kResident ? (load * kLoadTaps + tap) * kWeightBytes : 0);
        const uint64 weights = describe_tile<kRowBytes>(slot + (Tile::kSwapped ? group_offset : 0));
        const uint64 shifted = data + (tap_offset(first) + tap_offset(next)) / 16;
        if constexpr (!kResident) weights_.await_filled(step);
        begin_products();
        UNROLL for (int chunk = 0; chunk < Depth * kDataBytes / 16; chunk += 2) {
          UNROLL for (int m = 0; m < kBlockRows; ++m) {
            Instruction::run(sums[m], (Tile::kSwapped ? weights : shifted) + m * 4 * kRowBytes + chunk,
                             (Tile::kSwapped ? shifted : weights) + chunk);
          }
        }
        commit_products();
        if (!kResident || next == 0) await_products<1>();
        if (!kResident && (next > 0 || load > 0 || first > 0)) signal(weights_.drained(step - 1));
        if (next == 0 && load > 0 && first == 0) signal(data_.drained(use - 1));
      }
    }
  }

  DEVICE void multiply(Sums& sums, int team, int group, unsigned turn) const {
    constexpr int kLastDepth = round_up(Layer::kInputs - (kChunks - 1) * Tile::kDepth, 32 / kDataBytes);
    constexpr int kShortLoads = Tile::kSplit == 1 && kLastDepth < Tile::kDepth ? kTaps / kLoadTaps : 0;
    pin(sums);
    if constexpr (kResident) weights_.await_filled(0);
    if constexpr (Tile::kTeams == 2) turns_[team].await(turn / 2 + 1 - team);
    if constexpr (kShortLoads < kLoads) {
      NO_UNROLL for (int load = 0; load < kLoads - kShortLoads; ++load)
          multiply_load<Tile::kDepth>(sums, group, turn, load);
    }
    if constexpr (kShortLoads > 0) {
      NO_UNROLL for (int load = kLoads - kShortLoads; load < kLoads; ++load)
          multiply_load<kLastDepth>(sums, group, turn, load);
    }
    if constexpr (Tile::kTeams == 2) signal(turns_[1 - team]);
    await_products<0>();
    pin(sums);
    if constexpr (!kResident) signal(weights_.drained((turn + 1) * kLoads * kLoadTaps - 1));
    signal(data_.drained((turn + 1) * kLoads - 1));
  }

  static DEVICE int first_row(int warp, int m) { return (warp / 4 * kBlockRows + m) * 64 + warp % 4 * 16; }

  // Within the tile, of a thread's sum j in a block.
  static DEVICE int channel_of(int warp, int m, int n, int j) {
    const int lane = threadIdx.x % 32;
    return Tile::kSwapped ? first_row(warp, m) + lane / 4 + j / 2 * 8 : n * 8 + lane % 4 * 2 + j % 2;
  }

  DEVICE void start_from_bias(Sums& sums, int warp, int first_channel) const {
    UNROLL for (int block = 0; block < kBlockRows * kBlockColumns; ++block) {
      const int m = block / kBlockColumns;
      const int n = block % kBlockColumns;
      UNROLL for (int j = 0; j < 4; ++j) {
        int channel = first_channel + channel_of(warp, m, n, j);
        if (Layer::kOutputs % Tile::kChannels != 0) channel = min(channel, Layer::kOutputs - 1);
        sums[m][n][j] = __ldg(reinterpret_cast<const float*>(arguments_.layer.bias) + channel);
      }
    }
  }

  // Positions run along the patch's rows, so the last few of each row are no pixel.
  DEVICE unsigned result_address(unsigned slot, unsigned position, unsigned chunk) const {
    constexpr int kPanelChunks = Tile::kPanel / kChunkChannels;
    unsigned row = position;
    bool valid = kBlockColumns % kBlocksAtOnce == 0 ||
                 (position < Tile::kPositions && chunk < Tile::kChannels / kChunkChannels);
    if constexpr (kPatches) {
      row -= position / kPatchWidth * (kPatchWidth - Tile::kWidth);
      valid &= position % kPatchWidth < Tile::kWidth && row < kResultRows;
    }
    const unsigned offset =
        chunk / kPanelChunks * kPanelBytes + swizzled<Tile::kPanel * kResultBytes>(row, chunk % kPanelChunks);
    return valid ? slot + offset : nowhere_;
  }

  // What this lane gives to store_matrices, each time.
  using Addresses = unsigned[kBlockRows][ceil_div(kBlockColumns, kBlocksAtOnce)];

  DEVICE void locate_results(Addresses& addresses, int team, int warp) const {
    const int lane = threadIdx.x % 32;
    UNROLL for (int m = 0; m < kBlockRows; ++m) {
      UNROLL for (int n = 0; n < kBlockColumns; n += kBlocksAtOnce) {
        // Sixteen channels of levels are one matrix, so a swapped tile has four of them side by side.
        constexpr bool kSideBySide = kWritesLevels && Tile::kSwapped;
        const int row = first_row(warp, m) + (kSideBySide ? 0 : lane / 8 % 2 * 8);
        const int column = (n + (kSideBySide ? lane / 8 : lane / 16 * kBlocksAtOnce / 2)) * 8;
        const unsigned address =
            result_address(results_.slot(team), (Tile::kSwapped ? column : row) + lane % 8,
                           (Tile::kSwapped ? row : column) / kChunkChannels);
        // Or the compiler would work it out again for every tile.
        asm volatile("mov.b32 %0, %1;" : "=r"(addresses[m][n / kBlocksAtOnce]) : "r"(address));
      }
    }
  }

  // A block keeps to the same channels, so the lists of a layer with levels are brought near once.
  DEVICE char* lists() const { return shared_ + Tile::kListsOffset; }

  DEVICE void fetch_lists() const {
    constexpr int kThreads = 32 * Tile::kTeams * kTeamWarps;
    constexpr int kPacks = Tile::kChannels / 4;
    for (int pack = threadIdx.x; pack < 3 * kPacks; pack += kThreads) {
      const int channel = min(corner_of(0).x + pack % kPacks * 4, Layer::kOutputs - 4);
      store<float>(lists(), 4 * pack,
                   load<float, 4>(arguments_.layer.bias, pack / kPacks * Layer::kOutputs + channel));
    }
    asm volatile("bar.sync 1, %0;" ::"n"(kThreads) : "memory");
  }

  // The weights are interleaved, so that a thread's sums make whole words of neighbouring channels.
  DEVICE void stage_levels(const Sums& sums, const Addresses& addresses, int warp,
                           const LevelConstants& constants) const {
    const int lane = threadIdx.x % 32;
    UNROLL for (int n = 0; n < kBlockColumns; n += 4) {
      using Near = Finish<Layer, Tile::kSwapped ? 2 : 4>;
      Near finishes[2];
      if constexpr (!Tile::kSwapped) {
        UNROLL for (int half = 0; half < 2; ++half) {
          const int channel = smaller(n + 2 * half, kBlockColumns - 2) * 8 + lane % 4 * 4;
          finishes[half] = {lists(), Tile::kChannels, channel, constants};
        }
      }
      UNROLL for (int m = 0; m < kBlockRows; ++m) {
        if constexpr (Tile::kSwapped)
          finishes[0] =
              finishes[1] = {lists(), Tile::kChannels, first_row(warp, m) + lane / 4 * 2, constants};
        unsigned words[4] = {};
        if constexpr (Layer::kResidualPitch != 0) load_matrices<Tile::kSwapped>(words, addresses[m][n / 4]);
        UNROLL for (int word = 0; word < 4; ++word) {
          const int block = n + (Tile::kSwapped ? word : word / 2 * 2);
          if (block >= kBlockColumns) continue;
          const Sum* first = sums[m][block] + (Tile::kSwapped ? 0 : word % 2 * 2);
          const Sum* second = Tile::kSwapped ? first + 2 : sums[m][block + 1] + word % 2 * 2;
          Raw<typename Layer::Residual, 4> residual = {};
          residual.pairs[0] = words[word];
          words[word] = finishes[word / 2]
                            .levels(Pack<Sum, 4>{{first[0], second[0], first[1], second[1]}}, residual)
                            .pairs[0];
        }
        store_matrices<Tile::kSwapped>(addresses[m][n / 4], words);
      }
    }
  }

  DEVICE void stage_halves(const Sums& sums, const Addresses& addresses, int warp, int first_channel) const {
    UNROLL for (int m = 0; m < kBlockRows; ++m) {
      UNROLL for (int n = 0; n < kBlockColumns; n += 2) {
        const unsigned address = addresses[m][n / 2];
        unsigned pairs[4] = {};
        if constexpr (Layer::kResidualPitch != 0) load_matrices<Tile::kSwapped>(pairs, address);
        UNROLL for (int pair = 0; pair < 4; ++pair) {
          const int block = smaller(n + pair / 2, kBlockColumns - 1);
          const int j = pair % 2 * 2;
          const auto biased = [&](int at) -> float {
            if constexpr (!Layer::kHasLevels) return sums[m][block][at];
            return Finish<Layer, 1>(lists(), Tile::kChannels, channel_of(warp, m, block, at), {})
                .biased(sums[m][block][at], 0);
          };
          const unsigned halves =
              Layer::half_epilogue({{biased(j), biased(j + 1)}}, from_halves(pairs[pair]));
          pairs[pair] = without_padding<Layer>(halves, first_channel + channel_of(warp, m, block, j),
                                               first_channel + channel_of(warp, m, block, j + 1));
        }
        store_matrices<Tile::kSwapped>(address, pairs);
      }
    }
  }

  static DEVICE int pixel_of(int4 corner, unsigned position) {
    if constexpr (!kPatches) return corner.y + position < kPixels ? corner.y + position : -1;
    const int x = position % larger(kPatchWidth, 1);
    const int y = position / larger(kPatchWidth, 1);
    const bool valid = x < min(Tile::kWidth, Layer::kOutputWidth - corner.y) &&
                       y < min(Tile::kHeight, Layer::kOutputHeight - corner.z);
    return valid ? (corner.w * Layer::kOutputHeight + corner.z + y) * Layer::kOutputWidth + corner.y + x : -1;
  }

  // For a block with one tile. It also serves split sums and FP32 results.
  DEVICE void compute_directly(int warp) const {
    const int4 corner = corner_of(0);
    constexpr int kPitch = Tile::kChannels + (Tile::kSwapped ? 4 : 8);
    TileOutput<Layer, 32 * kTeamWarps, Tile::kPositions, Tile::kChannels, Tile::kSplit, kPitch> output(
        arguments_.layer, shared_, 0, corner.x, [&](int position) { return pixel_of(corner, position); });
    Sums sums = {};
    await_inputs();
    if constexpr (output.kEarlyResiduals) output.fetch_residuals();
    multiply(sums, 0, warp / 4, 0);
    output.synchronize();
    UNROLL for (int m = 0; m < kBlockRows; ++m) {
      Tile::kSwapped ? output.put_transposed(first_row(warp, m), sums[m])
                     : output.put(first_row(warp, m), 0, sums[m]);
    }
    output.write();
  }

  DEVICE void compute(int team, int warp) const {
    if constexpr (Tile::kStaged) {
      Addresses addresses;
      locate_results(addresses, team, warp);
      LevelConstants constants = {};
      if constexpr (Layer::kHasLevels) {
        constants = LevelConstants::of<Layer>(arguments_.layer);
        fetch_lists();
      }
      NO_UNROLL for (unsigned turn = team; has_turn(turn); turn += Tile::kTeams) {
        const int first_channel = corner_of(turn).x;
        Sums sums = {};
        if constexpr (!Layer::kHasLevels) start_from_bias(sums, warp, first_channel);
        multiply(sums, team, warp / 4, turn);
        results_.await_filled(turn);
        if constexpr (kWritesLevels) {
          stage_levels(sums, addresses, warp, constants);
        } else {
          stage_halves(sums, addresses, warp, first_channel);
        }
        publish_to_engines();
        __syncwarp();
        signal(results_.drained(turn));
      }
    } else {
      compute_directly(warp);
    }
  }

  const PipelinedArguments& arguments_;
  const CacheHints& hints_;
  char* shared_;
  Ring<Tile::kDataSlots, Tile::kDataSlotBytes> data_;
  Ring<kWeightSlots, kWeightSlotBytes> weights_;
  Ring<Tile::kTeams, kPanels * kPanelBytes> results_;
  Barrier turns_;
  unsigned nowhere_;
};
