#include "graph/ops/gather.h"
#include "graph/ops/movement.h"
#include "graph/ops/reshape.h"
#include "graph/ops/sequence.h"
#include "support/op_cases/table.h"

namespace boxkiln::testing {
namespace {

using enum DataType;

Shape picture() {
  return {2, 12, 6, 7};
}

void add_transposes(CaseTable& table) {
  table.prefix = "transpose";
  for (const Shape& order : std::vector<Shape>{
           {0, 2, 3, 1}, {0, 3, 1, 2}, {0, 1, 3, 2}, {1, 0, 2, 3}, {0, 2, 1, 3}, {3, 2, 1, 0}}) {
    table.add_in_both_layouts(join(order, ""), picture(),
                              [=](Sketch& s, ValueId x) { return s.transpose(x, order); });
  }
  table.add("large_matrices", {3, 85, 1031}, [](Sketch& s, ValueId x) { return s.transpose(x, {0, 2, 1}); });
  table.add("of_unit_axes", {1, 9, 1, 4}, [](Sketch& s, ValueId x) { return s.transpose(x, {2, 1, 3, 0}); });
  table.add("seven_axes", {2, 3, 2, 4, 3, 2, 5}, [](Sketch& s, ValueId x) {
    return s.transpose(x, {6, 0, 4, 2, 5, 1, 3});
  });
  table.add_in_both_layouts("depth_to_space", picture(), [](Sketch& s, ValueId x) {
    return s.reshape(s.transpose(s.reshape(x, {2, 3, 2, 2, 6, 7}), {0, 1, 4, 2, 5, 3}), {2, 3, 12, 14});
  });
  table.prefix = "reshape";
  for (const Shape& shape : std::vector<Shape>{{2, 12, 42, 1},
                                               {2, 12, 7, 6},
                                               {2, 6, 12, 7},
                                               {1, 24, 6, 7},
                                               {8, 3, 6, 7},
                                               {7, 9, 4, 4},
                                               {2, 504}}) {
    table.add_in_both_layouts("to_" + to_string(shape), picture(),
                              [=](Sketch& s, ValueId x) { return s.reshape(x, shape); });
  }
  table.add_in_both_layouts("squeeze_and_unsqueeze", {2, 12, 1, 7}, [](Sketch& s, ValueId x) {
    return s.add(Unsqueeze(), {s.add(Squeeze(), {x}), s.list({-1})});
  });
  table.add("to_a_computed_shape", picture(), [](Sketch& s, ValueId x) {
    return s.add(Reshape(),
                 {relu(s, x), s.concat({s.slice(s.add(ShapeOf(), {x}), 0, 0, 2), s.list({-1})}, 0)});
  });
  table.add_on_host("to_a_shape_from_an_input", [](Sketch& s) {
    return relu(s, s.add(Reshape(), {relu(s, s.input({4, 6})), s.input(integer_list({3, 8}))}));
  });
}

void add_slices(CaseTable& table) {
  table.prefix = "slice";
  struct Cut {
    const char* name;
    Shape starts, ends, axes, steps;
  };
  const std::vector<Cut> cuts{{"batch", {1}, {2}, {0}, {1}},
                              {"channels", {3}, {-2}, {1}, {1}},
                              {"every_third_channel", {1}, {99}, {1}, {3}},
                              {"channels_reversed", {-1}, {INT64_MIN}, {1}, {-1}},
                              {"crop", {1, 2}, {5, 6}, {2, 3}, {1, 1}},
                              {"every_axis", {1, 10, 0, 6}, {-9, 1, 6, 0}, {0, 1, 2, 3}, {-1, -4, 5, -2}},
                              {"one_pixel", {5, 6}, {6, 7}, {2, 3}, {1, 1}}};
  for (const Cut& cut : cuts) {
    table.add_in_both_layouts(cut.name, picture(), [=](Sketch& s, ValueId x) {
      return s.add(Slice(), {x, s.list(cut.starts), s.list(cut.ends), s.list(cut.axes), s.list(cut.steps)});
    });
  }
  table.add("of_a_reversed_slice", {5, 30},
            [](Sketch& s, ValueId x) { return s.slice(s.slice(x, 1, 27, 2, -2), 1, 10, 0, -3); });
  table.add_in_both_layouts("split_unevenly", picture(), [](Sketch& s, ValueId x) {
    const std::vector<ValueId> parts = split(s, x, 1, {1, 4, 7});
    s.output(parts[0]);
    s.output(relu(s, parts[1]));
    return parts[2];
  });
  table.prefix = "concat";
  for (const int axis : {0, 1, 2, 3}) {
    table.add_in_both_layouts(text("axis_{}", axis), picture(), [=](Sketch& s, ValueId x) {
      return s.concat({s.slice(x, axis, 1, 2), relu(s, x), s.input(picture()), s.weights(picture())}, axis);
    });
  }
  table.add("of_one", {3, 4}, [](Sketch& s, ValueId x) { return s.concat({x}, 0); });
  table.add("of_70_columns", {9, 70}, [](Sketch& s, ValueId x) {
    const std::vector<ValueId> columns = split(s, x, 1, Shape(70, 1));
    return s.concat({columns.rbegin(), columns.rend()}, -1);
  });
}

void add_pads(CaseTable& table) {
  table.prefix = "pad";
  struct Padding {
    const char* name;
    Pad::Mode mode;
    Shape pads;
  };
  const std::vector<Padding> paddings{{"pixels", Pad::Mode::constant, {0, 0, 1, 2, 0, 0, 3, 0}},
                                      {"channels_and_batch", Pad::Mode::constant, {1, 3, 0, 0, 0, 2, 0, 0}},
                                      {"and_crop", Pad::Mode::constant, {0, -2, 2, -1, 0, 0, -3, 2}},
                                      {"reflect", Pad::Mode::reflect, {0, 0, 5, 2, 0, 0, 1, 6}},
                                      {"edge", Pad::Mode::edge, {0, 1, 2, 0, 0, 0, 9, 3}},
                                      {"wrap", Pad::Mode::wrap, {0, 0, 2, 7, 0, 1, 3, 1}}};
  for (const Padding& padding : paddings) {
    table.add_in_both_layouts(padding.name, picture(), [=](Sketch& s, ValueId x) {
      Pad op;
      op.mode = padding.mode;
      return s.add(op, {x, s.list(padding.pads), s.number(-1.25F)});
    });
  }
  table.add("chosen_axes", {3, 4, 5}, [](Sketch& s, ValueId x) {
    return s.add(Pad(), {x, s.list({1, 0, 2, 3}), kNoValue, s.list({-1, 0})});
  });
  table.add("then_a_function", {3, 4}, [](Sketch& s, ValueId x) {
    return s.apply(Function::exp, {s.add(Pad(), {s.apply(Function::sigmoid, {x}), s.list({1, 1, 1, 1})})});
  });
  table.add_on_host("value_from_an_input", [](Sketch& s) {
    return s.add(Pad(), {s.input({3, 4}), s.list({1, 1, 1, 1}), s.input(Shape{})});
  });
  table.prefix = "expand";
  table.add_in_both_layouts("pixels", {2, 12, 1, 1}, [](Sketch& s, ValueId x) {
    return s.add(Expand(), {x, s.list({5, 6})});
  });
  table.add_in_both_layouts("channels", {1, 1, 4, 5}, [](Sketch& s, ValueId x) {
    return s.add(Expand(), {x, s.list({3, 9, 1, 1})});
  });
  table.add("scalar", {}, [](Sketch& s, ValueId x) { return s.add(Expand(), {x, s.list({3, 4})}); });
  table.prefix = "tile";
  table.add_in_both_layouts("every_axis", {2, 3, 4, 5}, [](Sketch& s, ValueId x) {
    return s.add(Tile(), {x, s.list({2, 3, 1, 2})});
  });
  table.add("unit_axis", {2, 30, 1}, [](Sketch& s, ValueId x) {
    return s.add(Tile(), {x, s.list({1, 1, 4})});
  });
}

void add_gathers(CaseTable& table) {
  table.prefix = "gather";
  for (const int axis : {0, 1, 2, 3}) {
    const std::int64_t size = picture()[axis];
    table.add_in_both_layouts(text("axis_{}", axis), picture(), [=](Sketch& s, ValueId x) {
      return s.add(along<Gather>(axis),
                   {x, s.input(whole_numbers(axis % 2 == 0 ? int64 : int32, {9}, -size, size - 1))});
    });
    table.add_in_both_layouts(text("elements_axis_{}", axis), picture(), [=](Sketch& s, ValueId x) {
      Shape shape{2, 11, 6, 5};
      shape[axis] = 15;
      return s.add(along<GatherElements>(axis),
                   {x, s.input(whole_numbers(axis % 2 == 0 ? int32 : int64, shape, -size, size - 1))});
    });
  }
  const std::vector<std::pair<const char*, Tensor>> constants{
      {"last", make_tensor<std::int64_t>({}, {-1})},
      {"run", integer_list({2, 3, 4})},
      {"run_across_the_end", integer_list({-2, -1, 0, 1})},
      {"descending", integer_list({2, 1, 0})},
      {"repeated", integer_list({5, 5, 5})},
      {"matrix", whole_numbers(int32, {3, 4}, -12, 11)}};
  for (const auto& indices : constants) {
    table.add_in_both_layouts(text("constant_{}", indices.first), picture(), [=](Sketch& s, ValueId x) {
      return s.add(along<Gather>(1), {x, s.constant(indices.second)});
    });
  }
  table.add("from_a_constant", [](Sketch& s) {
    return s.add(Gather(), {s.weights({100, 33}), s.input(whole_numbers(int64, {2, 9}, 0, 99))});
  });
  table.add("nd", [](Sketch& s) {
    return relu(s, s.add(GatherND(), {s.input({4, 5, 6}), s.input(whole_numbers(int64, {7, 2}, -4, 3))}));
  });
  table.prefix = "scatter";
  table.add_on_host("nd", [](Sketch& s) {
    return relu(s,
                s.add(ScatterND(), {relu(s, s.input({4, 5})),
                                    s.constant(make_tensor<std::int64_t>({2, 1}, {3, 0})), s.input({2, 5})}));
  });
}

void add_other_types(CaseTable& table) {
  table.prefix = "move";
  for (const DataType element : {boolean, uint8, int32, int64}) {
    table.add(std::string(name_of(element)), [=](Sketch& s) {
      const std::int64_t high = element == boolean ? 1 : std::int64_t{1} << 60;
      const ValueId x = s.input(whole_numbers(element, {3, 5, 7}, 0, high));
      s.output(s.add(Pad(), {x, s.list({0, 1, 0, 1, 0, 2}),
                             s.constant(whole_numbers(element, {}, high - 1, high - 1))}));
      s.output(s.add(Tile(), {s.slice(x, 2, 5, 0, -2), s.list({2, 1, 3})}));
      s.output(s.add(Expand(), {x, s.list({2, 1, 1, 1})}));
      s.output(s.add(along<Gather>(1), {x, s.input(integer_list({4, 0, -2}))}));
      return s.concat({s.transpose(x, {0, 2, 1}), s.reshape(x, {3, 7, 5})}, 1);
    });
  }
  table.add("input_to_output", {3, 4}, [](Sketch&, ValueId x) { return x; });
  table.add("constant_to_output_past_an_unused_input", {3, 4},
            [](Sketch& s, ValueId) { return s.weights({5}); });
  table.add("folded_positions", {5, 7}, [](Sketch& s, ValueId x) {
    const ValueId positions = s.add(Range(), {s.number(1), s.number(8), s.number(1)});
    return product(s, x, s.add(CumSum(), {positions, s.list({0})}));
  });
}

}  // namespace

void add_movement_cases(CaseTable& table) {
  for (const auto add : {add_transposes, add_slices, add_pads, add_gathers, add_other_types}) add(table);
}

}  // namespace boxkiln::testing
