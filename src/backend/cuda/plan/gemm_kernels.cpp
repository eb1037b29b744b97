#include <algorithm>

#include "backend/cuda/plan/layer_kernels.h"
#include "backend/cuda/plan/source_text.h"

namespace boxkiln::cuda {
namespace {

constexpr int kRowBytes = 128;

enum class Unit { fma, mma, wgmma };

/// The template arguments of implicit_gemm.cuh.
struct Tiling {
  Unit unit;
  int rows;
  int columns;
  int warp_rows;
  int warp_columns;
  int split = 1;
  int stages = 1;

  int threads() const { return 32 * warp_rows * warp_columns; }
  int stage_bytes() const { return (rows + columns) * kRowBytes; }
  int shared_bytes() const { return std::max(stages * stage_bytes(), rows * (columns + 8) * 4); }
};

std::int64_t sum_steps(const Layer& layer, int split) {
  return ceil_div(ceil_div(layer.taps() * layer.inputs * size_of(layer.data.element), kRowBytes), split);
}

std::int64_t blocks_for(const Layer& layer, const Tiling& tiling) {
  return ceil_div(layer.pixels(), tiling.rows) * ceil_div(layer.outputs, tiling.columns) * layer.groups *
         tiling.split;
}

std::vector<Tiling> tile_shapes(const Layer& layer, const Target& target) {
  const Unit unit = layer.math == Precision::fp32 ? Unit::fma : Unit::mma;
  std::vector<Tiling> shapes{{unit, 32, 32, 2, 2}, {unit, 64, 16, 4, 1}, {unit, 128, 16, 4, 1}};
  if ((layer.math == Precision::fp16 || layer.math == Precision::int8) && target.has_wgmma()) {
    for (const auto& [rows, columns] : {std::pair{64, 32},
                                        {64, 64},
                                        {64, 128},
                                        {128, 32},
                                        {128, 64},
                                        {128, 128},
                                        {128, 256},
                                        {256, 64},
                                        {256, 128}}) {
      shapes.push_back({Unit::wgmma, rows, columns, rows == 64 ? 4 : 8, 1});
    }
  } else {
    shapes.insert(shapes.end(), {{unit, 64, 32, 2, 2},
                                 {unit, 64, 64, 2, 2},
                                 {unit, 128, 32, 4, 1},
                                 {unit, 128, 64, 4, 2},
                                 {unit, 128, 128, 2, 4}});
  }
  return shapes;
}

/// As deep a pipeline as leaves room for a second block, which hides the first one's start and end.
int choose_stages(const Layer& layer, const Tiling& tiling, const Target& target) {
  const bool crowded = blocks_for(layer, tiling) > 2 * target.multiprocessors;
  int stages = std::min(target.shared_bytes / 2 / tiling.stage_bytes(), crowded ? 4 : 8);
  if (stages < 3) stages = std::min(target.shared_bytes / tiling.stage_bytes(), 4);
  return static_cast<int>(std::min<std::int64_t>(stages, sum_steps(layer, tiling.split)));
}

/// A rough count of clock cycles. It only has to put the good tilings near the front.
double estimate_cycles(const Layer& layer, const Tiling& tiling, const Target& target) {
  const double area = tiling.rows * tiling.columns;
  const double depth = static_cast<double>(kRowBytes) / static_cast<double>(size_of(layer.data.element));
  const double rate = tiling.unit == Unit::fma ? 90 : (tiling.unit == Unit::mma ? 28 : 56) * depth;
  const double step = std::max(area * depth / rate, tiling.stage_bytes() / 48.0);
  const auto steps = static_cast<double>(sum_steps(layer, tiling.split));
  const double busy = steps * step + area / 16;
  const double latency =
      1200 + steps * (60 + 600.0 / tiling.stages) + (tiling.split > 1 ? 600 + area / 4 : 0);
  const std::int64_t each = ceil_div(blocks_for(layer, tiling), target.multiprocessors_for(tiling.split));
  const int resident = std::clamp(target.shared_bytes / tiling.shared_bytes(), 1, 1024 / tiling.threads());
  return static_cast<double>(each) * busy + static_cast<double>(ceil_div(each, resident)) * latency;
}

Kernel make_kernel(const Layer& layer, const Tiling& tiling, const Target& target) {
  const std::string sizes = text("{}, {}, {}", tiling.rows, tiling.columns, tiling.warp_rows);
  std::string source = "#include \"implicit_gemm.cuh\"\n" + layer_source(layer);
  std::string unit = "wgmma";
  if (tiling.unit == Unit::wgmma) {
    source += wgmma_source(layer, tiling.columns) +
              text("using Product = WgmmaProduct<Instruction, Layer::Sum, {}>;\n", sizes);
  } else if (tiling.unit == Unit::mma) {
    unit = "mma";
    source +=
        text("using Product = MmaProduct<Layer::Data, Layer::Sum, {}, {}>;\n", sizes, tiling.warp_columns);
  } else {
    unit = "fma";
    source += text("using Product = FmaProduct<{}, {}>;\n", sizes, tiling.warp_columns);
  }
  const int sums_each = tiling.rows * tiling.columns / tiling.threads();
  const bool two_fit = 2 * tiling.shared_bytes() <= target.shared_bytes && sums_each <= 64;
  source += shared_entry_point(tiling.threads(), two_fit ? 2 : 1, tiling.split, "LayerArguments",
                               text("ImplicitGemm<Layer, Product, {}, {}, {}, {}>", tiling.rows,
                                    tiling.columns, tiling.stages, tiling.split));
  const std::string split = tiling.split > 1 ? text(" split {}", tiling.split) : "";
  return {text("{} {}x{}{}", unit, tiling.rows, tiling.columns, split), source, blocks_for(layer, tiling),
          tiling.threads(), tiling.shared_bytes()};
}

}  // namespace

std::vector<Kernel> gemm_kernels(const Layer& layer, const Target& target, int wanted) {
  std::vector<std::pair<double, Tiling>> ranked;
  for (Tiling tiling : tile_shapes(layer, target)) {
    for (; tiling.split <= (target.has_hopper_launches() ? 8 : 1); tiling.split *= 2) {
      const bool needless =
          sum_steps(layer, tiling.split) < 2 || blocks_for(layer, tiling) > 3 * target.multiprocessors;
      if (tiling.split > 1 && needless) break;
      tiling.stages = choose_stages(layer, tiling, target);
      if (tiling.shared_bytes() <= target.shared_bytes)
        ranked.emplace_back(estimate_cycles(layer, tiling, target), tiling);
    }
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, Tiling>::first);
  std::vector<Kernel> kernels;
  for (std::size_t rank = 0; rank < std::min<std::size_t>(wanted, ranked.size()); ++rank) {
    kernels.push_back(make_kernel(layer, ranked[rank].second, target));
  }
  return kernels;
}

}  // namespace boxkiln::cuda
