#include "check/roofline.h"

#include <gtest/gtest.h>

namespace boxkiln {
namespace {

constexpr PeakRates kPeaks{.bytes = 1e6, .fp32 = 1e6, .tf32 = 4e6, .fp16 = 8e6, .int8 = 16e6};

Floor floor_in(const std::string& precision, std::int64_t bytes) {
  return floor_of({.precision = precision, .multiply_adds = 8000, .bytes = bytes}, kPeaks).value_or(Floor{});
}

TEST(Roofline, ComputingGoesAtTheRateOfTheStepsPrecision) {
  EXPECT_DOUBLE_EQ(floor_in("fp32", 1).milliseconds, 8);
  EXPECT_DOUBLE_EQ(floor_in("tf32", 1).milliseconds, 2);
  EXPECT_DOUBLE_EQ(floor_in("fp16", 1).milliseconds, 1);
  EXPECT_DOUBLE_EQ(floor_in("int8", 1).milliseconds, 0.5);
  EXPECT_DOUBLE_EQ(floor_in("fp16 storage", 1).milliseconds, 8);
}

TEST(Roofline, TheSlowerOfComputingAndMemorySetsTheFloor) {
  EXPECT_EQ(floor_in("fp32", 3000).bound, "compute");
  EXPECT_EQ(floor_in("fp16", 3000).bound, "memory");
  EXPECT_DOUBLE_EQ(floor_in("fp16", 3000).milliseconds, 3);
  EXPECT_FALSE(floor_of({.tactic = "host", .precision = "fp32"}, kPeaks));
}

TEST(Roofline, AnUnknownPeakGivesNoFloor) {
  EXPECT_FALSE(floor_of({.precision = "int8", .multiply_adds = 8, .bytes = 1}, {.bytes = 1, .fp32 = 1}));
}

}  // namespace
}  // namespace boxkiln
