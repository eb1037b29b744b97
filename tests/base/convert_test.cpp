#include "base/convert.h"

#include <gtest/gtest.h>

#include <cmath>

namespace boxkiln {
namespace {

TEST(Convert, ATensorRoundsToHalvesAsItsElementsDo) {
  // Every half, the ties between neighbours, and both sides of each tie; not a whole number of vectors.
  std::vector<float> values{INFINITY, -INFINITY, NAN, 65519.9F, 65520.0F, 1e30F, 1e-30F};
  for (std::uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const float tie = (from_half(bits) + from_half(bits + 1)) / 2;
    values.insert(values.end(),
                  {-from_half(bits), tie, std::nextafter(tie, 0.0F), std::nextafter(tie, INFINITY)});
  }
  const Tensor halves = convert(make_tensor({std::ssize(values)}, values), DataType::float16);
  const auto* found = reinterpret_cast<const std::uint16_t*>(halves.bytes().data());
  for (std::size_t index = 0; index < values.size(); ++index)
    ASSERT_EQ(found[index], to_half(values[index])) << values[index];
}

}  // namespace
}  // namespace boxkiln
