#include "graph/ops/conv_integer.h"
#include "support/op_cases/table.h"

namespace boxkiln::testing {

void add_integer_cases(CaseTable& table) {
  using enum DataType;
  using enum Function;
  table.prefix = "bits";
  for (const Function function : {bit_and, bit_or, bit_xor, shift_left, shift_right}) {
    table.add(std::string(name_of(function)), [=](Sketch& s) {
      return s.apply(function, {s.input(whole_numbers(uint8, {9, 70}, 0, 255)),
                                s.input(whole_numbers(uint8, {70}, 0, 70, 1))});
    });
  }
  table.prefix = "integer";
  for (const DataType element : {int16, uint16, uint32, uint64}) {
    table.add_on_host(text("{}_wraps", name_of(element)), [=](Sketch& s) {
      const ValueId x = testing::cast(s, s.input(whole_numbers(int64, {3, 7}, 0, 30000)), element);
      return testing::cast(s, s.transpose(s.apply(sub, {x, product(s, x, x)}), {1, 0}), int64);
    });
  }
  // These sums are beyond what a float holds exactly.
  table.add_on_host("matmul", [](Sketch& s) {
    return matmul(s, s.input(whole_numbers(int32, {2, 3, 900}, 200, 255)),
                  s.constant(whole_numbers(int32, {900, 5}, 200, 255, 1)));
  });
  table.add_on_host("convolution", [](Sketch& s) {
    ConvInteger op;
    op.window = square_window(3, 2);
    op.groups = 2;
    return s.add(op,
                 {s.input(whole_numbers(uint8, {2, 200, 7, 6}, 200, 255)),
                  s.constant(whole_numbers(uint8, {6, 100, 3, 3}, 200, 255, 1)),
                  s.constant(whole_numbers(uint8, {}, 3, 3)), s.constant(whole_numbers(uint8, {}, 7, 7))});
  });
}

}  // namespace boxkiln::testing
