#include <cfloat>
#include <cmath>

#include "support/op_cases/table.h"

namespace boxkiln::testing {
namespace {

using F = Function;
using enum DataType;

/// Quarters from -6 to 6, so that ties, zeros and exact halves occur.
ValueId quarters(Sketch& s, const Shape& shape, int low = -24) {
  Tensor tensor = whole_numbers(float32, shape, low, 24, s.inputs.size());
  for (float& value : tensor.values<float>()) value /= 4;
  return s.input(tensor);
}

ValueId integers(Sketch& s, DataType element, const Shape& shape, std::int64_t low, std::int64_t high) {
  return s.input(whole_numbers(element, shape, low, high, s.inputs.size()));
}

void add_float_functions(CaseTable& table) {
  table.prefix = "float";
  const Shape shape{3, 7, 13};
  for (const F function :
       {F::identity,     F::neg,        F::abs,        F::sign, F::floor,    F::ceil,
        F::round,        F::exp,        F::sin,        F::cos,  F::tanh,     F::erf,
        F::sigmoid,      F::relu,       F::leaky_relu, F::elu,  F::softplus, F::clip,
        F::hard_sigmoid, F::hard_swish, F::silu,       F::mish, F::gelu,     F::gelu_tanh}) {
    table.add(std::string(name_of(function)), [=](Sketch& s) {
      // Only layers give `round` bounds.
      const auto [alpha, beta] = function == F::round ? std::pair{0.0F, 0.0F} : std::pair{0.2F, 0.6F};
      s.output(s.apply(function, {quarters(s, shape)}, alpha, beta));
      return s.apply(function, {s.input(shape, 4)}, alpha, beta);
    });
  }
  for (const F function : {F::asin, F::acos, F::atan, F::sinh, F::cosh, F::asinh, F::acosh, F::atanh}) {
    table.add(std::string(name_of(function)),
              [=](Sketch& s) { return s.apply(function, {quarters(s, shape)}); });
  }
  for (const F function : {F::reciprocal, F::sqrt, F::log}) {
    table.add(std::string(name_of(function)),
              [=](Sketch& s) { return s.apply(function, {quarters(s, shape, 0)}); });
  }
  for (const F function : {F::add, F::sub, F::mul, F::div, F::min, F::max, F::mod, F::fmod, F::prelu,
                           F::equal, F::less, F::less_equal, F::greater, F::greater_equal}) {
    table.add(std::string(name_of(function)), [=](Sketch& s) {
      return s.apply(function, {quarters(s, shape), quarters(s, {7, 13})});
    });
  }
  table.add("pow", [=](Sketch& s) { return s.apply(F::pow, {quarters(s, shape, 1), s.input(shape, 2)}); });
  table.add("pow_of_negatives_by_constants", shape, [](Sketch& s, ValueId x) {
    for (const float exponent : {0.0F, 1.0F, 2.0F, 3.0F}) s.output(s.apply(F::pow, {x, s.number(exponent)}));
    return s.apply(F::pow, {s.apply(F::abs, {x}), s.number(0.5F)});
  });
  table.add("pow_by_integers", shape, [=](Sketch& s, ValueId x) {
    return s.apply(F::pow, {x, integers(s, int64, shape, 0, 4)});
  });
  table.add("where", shape, [](Sketch& s, ValueId x) {
    return s.apply(F::where, {integers(s, boolean, {7, 1}, 0, 1), x, s.input({13})});
  });
}

void add_extremes(CaseTable& table) {
  table.prefix = "extreme";
  table.add("activations_saturate", [](Sketch& s) {
    const ValueId x = s.input(float_list({-30000, -200, -89, -20, 0, 20, 89, 200, 30000}));
    const ValueId size = sum(s, s.apply(F::abs, {x}), s.number(1));
    for (const F function : {F::softplus, F::silu, F::mish, F::gelu, F::gelu_tanh, F::elu})
      s.output(s.apply(F::div, {s.apply(function, {x}, 1), size}));
    for (const F function : {F::sigmoid, F::tanh}) s.output(s.apply(function, {x}));
    return s.apply(F::erf, {x});
  });
  table.add("nan_wins_reductions", [](Sketch& s) {
    Tensor tensor = whole_numbers(float32, {21, 37}, -50, 50);
    for (const int at : {0, 50, 36 + 37 * 5, 37 * 20 + 3}) tensor.values<float>()[at] = NAN;
    const ValueId x = s.input(tensor);
    for (const std::int64_t axis : {0, 1}) s.output(reduce(s, x, Reduce::Mode::max, {axis}));
    return reduce(s, x, Reduce::Mode::min, {1});
  });
  table.add("infinities_and_nan", [](Sketch& s) {
    const ValueId x = s.input(float_list({-INFINITY, -1, 0, 2, INFINITY, NAN}));
    s.output(s.apply(F::is_nan, {x}));
    s.output(s.apply(F::equal, {x, x}));
    s.output(s.apply(F::less_equal, {x, s.number(INFINITY)}));
    return s.apply(F::where, {s.apply(F::greater, {x, s.number(0)}), x, s.number(-INFINITY)});
  });
  table.add("exp_and_sigmoid_of_infinities", [](Sketch& s) {
    const ValueId x = s.input(float_list({-INFINITY, -200, 0, 200, INFINITY}));
    s.output(s.apply(F::exp, {x}));
    return s.apply(F::sigmoid, {x});
  });
  table.add("log_and_sqrt_of_negatives", [](Sketch& s) {
    const ValueId x = s.input(float_list({-2, 0, 1, 7, INFINITY}));
    s.output(s.apply(F::log, {x}));
    return s.apply(F::sqrt, {x});
  });
  table.add("open_clips", {50}, [](Sketch& s, ValueId x) {
    s.output(s.apply(F::clip, {x}, -FLT_MAX, 0.5F));
    return s.apply(F::clip, {x}, -0.5F, INFINITY);
  });
  table.add("sine_of_large_angles", [](Sketch& s) {
    const ValueId x = integers(s, float32, {200}, -2000, 2000);
    s.output(s.apply(F::sin, {x}));
    return s.apply(F::cos, {x});
  });
  table.add("areas_beyond_half_range", [](Sketch& s) {
    const ValueId sides = product(s, s.input({40, 2}), s.number(4000));
    const ValueId areas = reduce(s, sides, Reduce::Mode::product, {1});
    return s.apply(F::sub, {areas, reduce(s, areas, Reduce::Mode::max, {0})});
  });
}

void add_integer_functions(CaseTable& table) {
  const Shape shape{5, 37};
  for (const DataType element : {int32, int64}) {
    table.prefix = name_of(element);
    // Too large for a float, or in the 64-bit case for a double, to hold exactly.
    const std::int64_t large = element == int32 ? std::int64_t{1} << 27 : std::int64_t{1} << 59;
    const auto add_all = [&](const char* name, const std::vector<F>& functions, std::int64_t range) {
      table.add(name, [=](Sketch& s) {
        const ValueId a = integers(s, element, shape, -range, range);
        const ValueId b = integers(s, element, {37}, -7, 7);
        for (const F function : functions)
          s.output(s.apply(function, arity_of(function) == 1 ? std::vector{a} : std::vector{a, b}, -2, 3));
        return s.apply(F::where, {s.apply(F::less, {a, b}), a, b});
      });
    };
    add_all("arithmetic", {F::add, F::sub, F::mul, F::min, F::max}, large);
    add_all("division", {F::div, F::mod, F::fmod}, large);
    add_all("of_one_value", {F::neg, F::abs, F::sign, F::relu, F::clip}, 9);
    add_all("comparisons", {F::equal, F::less_equal, F::greater, F::greater_equal}, 7);
    table.add("pow", [=](Sketch& s) {
      return s.apply(F::pow, {integers(s, element, shape, -9, 9), integers(s, element, shape, 0, 9)});
    });
    table.add("large_constants", [=](Sketch& s) {
      const ValueId x = integers(s, element, shape, large - 2, large + 2);
      const ValueId constant = s.constant(whole_numbers(element, {}, large + 1, large + 1));
      s.output(s.apply(F::equal, {x, constant}));
      return s.apply(F::sub, {x, constant});
    });
  }
  table.prefix = "bool";
  table.add("logic", [=](Sketch& s) {
    const ValueId a = integers(s, boolean, shape, 0, 1);
    const ValueId b = integers(s, boolean, {5, 1}, 0, 1);
    for (const F function : {F::logical_and, F::logical_or, F::logical_xor, F::equal})
      s.output(s.apply(function, {a, b}));
    return s.apply(F::where, {a, b, s.apply(F::logical_not, {b})});
  });
  table.prefix = "bytes";
  table.add("wrap_around", [=](Sketch& s) {
    const ValueId x = integers(s, uint8, shape, 0, 255);
    return cast(s, sum(s, x, x), float32);
  });
}

void add_casts(CaseTable& table) {
  table.prefix = "cast";
  for (const DataType from : {float32, int8, uint8, int32, int64, boolean}) {
    table.add(text("from_{}", name_of(from)), [=](Sketch& s) {
      const ValueId x = from == float32 ? quarters(s, {3, 29}, 0) : integers(s, from, {3, 29}, -300, 300);
      for (const DataType to : {int8, uint8, int32, int64, boolean}) s.output(cast(s, x, to));
      return cast(s, x, float32);
    });
  }
  table.add("truncates_towards_zero",
            [](Sketch& s) { return cast(s, cast(s, quarters(s, {99}), int32), float32); });
  table.add("mask_to_float", [](Sketch& s) {
    const ValueId x = quarters(s, {99});
    return product(s, x, cast(s, s.apply(F::greater, {x, s.number(1)}), float32));
  });
}

void add_broadcasts(CaseTable& table) {
  table.prefix = "broadcast";
  const std::vector<std::pair<const char*, Shape>> others{
      {"scalar", {}},           {"channels", {10, 1, 1}},        {"width", {7}},
      {"height", {5, 1}},       {"pixels", {2, 1, 5, 7}},        {"batch", {2, 1, 1, 1}},
      {"whole", {2, 10, 5, 7}}, {"fifth_axis", {3, 1, 10, 1, 7}}};
  for (const auto& other : others) {
    table.add_in_both_layouts(other.first, {2, 10, 5, 7}, [=](Sketch& s, ValueId x) {
      return s.apply(F::sub, {s.input(other.second), s.apply(F::max, {x, s.weights(other.second)})});
    });
  }
  table.add("outer_product", {33, 1}, [](Sketch& s, ValueId x) { return product(s, x, s.input({65})); });
  table.add("alternating_axes", {2, 1, 3, 1, 4, 1, 2}, [](Sketch& s, ValueId x) {
    return sum(s, x, s.input({3, 1, 2, 1, 5, 1}));
  });
  table.add("two_scalars", {}, [](Sketch& s, ValueId x) { return sum(s, x, s.input(Shape{})); });
  table.add("a_million_elements", {1000003}, [](Sketch& s, ValueId x) { return sum(s, x, s.number(1)); });
}

void add_chains(CaseTable& table) {
  table.prefix = "chain";
  table.add_in_both_layouts("with_a_shared_step", {2, 6, 5, 5}, [](Sketch& s, ValueId x) {
    const ValueId shared = s.apply(F::tanh, {x});
    s.output(shared);
    return product(s, sum(s, shared, x), s.apply(F::sub, {s.number(1), shared}));
  });
  // Neither keeps a zero in a padding channel.
  table.add_in_both_layouts("that_is_infinite_at_zero", {1, 5, 4, 4}, [](Sketch& s, ValueId x) {
    const ValueId positive =
        pool(s, sum(s, s.apply(F::abs, {x}), s.input(whole_numbers(float32, {5, 1, 1}, 1, 3))),
             Pool::Mode::max, square_window(3));
    return sum(s, s.apply(F::log, {positive}), s.apply(F::reciprocal, {positive}));
  });
  table.add("of_100_steps", {4, 33}, [](Sketch& s, ValueId x) {
    ValueId value = x;
    for (int step = 0; step < 50; ++step) value = sum(s, product(s, value, s.number(0.5F)), x);
    return value;
  });
  table.add("of_40_inputs", {4, 33}, [](Sketch& s, ValueId x) {
    for (int step = 0; step < 39; ++step) x = sum(s, x, s.input({4, 33}));
    return x;
  });
}

}  // namespace

void add_elementwise_cases(CaseTable& table) {
  for (const auto add :
       {add_float_functions, add_extremes, add_integer_functions, add_casts, add_broadcasts, add_chains})
    add(table);
}

}  // namespace boxkiln::testing
