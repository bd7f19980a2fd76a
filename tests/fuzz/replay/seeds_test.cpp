// A seed that a target refuses would leave the fuzzer outside the code that it is meant to reach.
#include <gtest/gtest.h>

#include "fuzz/targets/targets.h"

namespace isotone::fuzz {
namespace {

TEST(Fuzz, EachTargetTakesItsSeedsToTheEnd) {
  for (const Target& target : kTargets) {
    const Seeds seeds = target.seeds();
    EXPECT_FALSE(seeds.empty()) << target.name;
    for (size_t index = 0; index < seeds.size(); ++index)
      EXPECT_NO_THROW(target.run(seeds[index])) << target.name << " seed " << index;
  }
}

}  // namespace
}  // namespace isotone::fuzz
