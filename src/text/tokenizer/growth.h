// A tokenizer's steps each rewrite what the last one wrote, so a few could make any text endless.
#pragma once

#include <cstddef>

#include "base/fail.h"

namespace isotone {

// The bound on what one stage makes of a text.
class Growth {
 public:
  explicit Growth(size_t original_bytes) : most_(kFactor * (original_bytes + kAllowance)) {}

  void check(size_t bytes) const {
    if (bytes <= most_) return;
    fail("the tokenizer's rules make a text more than {} times as long; download its files again", kFactor);
  }

 private:
  static constexpr size_t kFactor = 32;  // NFKD alone can give 11
  static constexpr size_t kAllowance = 8;

  size_t most_;
};

}  // namespace isotone
