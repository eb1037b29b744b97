#include "graph/ops/gather.h"
#include "graph/ops/max_pool_indices.h"
#include "graph/ops/roi_pool.h"
#include "graph/ops/sampling.h"
#include "graph/ops/sequence.h"
#include "graph/ops/unique.h"
#include "support/op_cases/table.h"

namespace boxkiln::testing {
namespace {

using enum DataType;

void add_running_sums(CaseTable& table) {
  table.prefix = "cumsum";
  for (int variant = 0; variant < 4; ++variant) {
    CumSum op;
    op.exclusive = variant % 2 == 1;
    op.reverse = variant >= 2;
    table.add(text("variant{}", variant), {2, 37, 3}, [=](Sketch& s, ValueId x) {
      s.output(s.add(op, {s.input(whole_numbers(int64, {3, 9}, -5, 5)), s.list({-1})}));
      s.output(s.add(op, {s.input({4, 1}), s.list({1})}));
      return s.add(op, {x, s.list({1})});
    });
  }
}

void add_scatters(CaseTable& table) {
  table.prefix = "scatter";
  table.add("into_a_slice", {2, 5, 3}, [](Sketch& s, ValueId x) {
    const Tensor indices = make_tensor<std::int64_t>({2, 2, 2}, {0, 1, 0, 2, 1, 1, 1, 2});
    return s.add(ScatterND(), {x, s.constant(indices), s.input({2, 2, 3})});
  });
  table.add("at_scattered_constants", {2, 5, 3}, [](Sketch& s, ValueId x) {
    return s.add(ScatterND(),
                 {x, s.constant(make_tensor<std::int64_t>({2, 2}, {1, -1, 0, 2})), s.input({2, 3})});
  });
  table.add("elements_at_constants", {2, 5}, [](Sketch& s, ValueId x) {
    const Tensor indices = make_tensor<std::int64_t>({2, 2}, {4, 0, 1, 2});
    return s.add(along<ScatterElements>(1), {x, s.constant(indices), s.input({2, 2})});
  });
}

void add_regions(CaseTable& table) {
  table.prefix = "region";
  table.add_on_host("pooled", [](Sketch& s) {
    RoiPool op;
    op.height = 2;
    op.width = 3;
    op.scale = 0.5F;
    const Tensor boxes = make_tensor<float>({3, 5}, {0, 1, 2, 15, 11, 1, -6, 3, 40, 4, 1, 30, 30, 33, 35});
    return s.add(op, {s.input({2, 3, 7, 9}), s.constant(boxes)});
  });
  for (const auto mode : {Resize::Mode::nearest, Resize::Mode::linear}) {
    table.add_on_host(mode == Resize::Mode::linear ? "cropped_linearly" : "cropped", [=](Sketch& s) {
      CropAndResize op;
      op.resize.mode = mode;
      op.outside = 3;
      const ValueId region = s.constant(float_list({0, 0, 0.21F, -0.13F, 1, 1, 1.17F, 0.72F}));
      return s.add(op, {s.input({2, 3, 7, 9}), kNoValue, s.list({2, 3, 5, 6}), region});
    });
  }
  table.add_on_host("sampled_cubically", [](Sketch& s) {
    GridSample op;
    op.mode = GridSample::Mode::cubic;
    return s.add(op, {s.input({2, 3, 7, 9}), s.input({2, 4, 5, 2}, 1.5F)});
  });
}

}  // namespace

void add_indexing_cases(CaseTable& table) {
  add_running_sums(table);
  add_scatters(table);
  add_regions(table);
  table.prefix = "gather_nd";
  for (const std::int64_t batch_axes : {0, 1}) {
    table.add(text("with_{}_batch_axes", batch_axes), {3, 4, 5, 2}, [=](Sketch& s, ValueId x) {
      GatherND op;
      op.batch_axes = batch_axes;
      return s.add(op, {x, s.input(whole_numbers(int64, {3, 7, 2}, -3, 2))});
    });
  }
  table.prefix = "positions";
  for (const bool variant : {false, true}) {
    table.add_on_host(variant ? "of_maxima_by_columns" : "of_maxima", [=](Sketch& s) {
      MaxPoolIndices op;
      op.pool.window = square_window(3, 2);
      op.column_major = variant;
      return s.add(op, {s.input({2, 3, 7, 9})});
    });
    table.add_on_host(variant ? "of_sorted_unique_rows" : "of_unique_rows", [=](Sketch& s) {
      const auto op = std::make_shared<Unique>();
      op->sorted = variant;
      return all_outputs(s, op, {s.input(whole_numbers(float32, {20, 2}, -1, 1))}, 4);
    });
  }
}

}  // namespace boxkiln::testing
