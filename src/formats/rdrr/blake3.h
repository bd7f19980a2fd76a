// What RDRR calls blake3. It departs from BLAKE3 in two places, so no library computes it: the last
// four words of the state start from the initial value too, and the root's state is not folded.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace isotone {

class RdrrBlake3 {
 public:
  RdrrBlake3();

  void add(std::string_view bytes);
  std::array<uint8_t, 32> finish() const;

  using Chain = std::array<uint32_t, 8>;
  using Block = std::array<uint32_t, 16>;

 private:
  void absorb_block();

  // The latest block is held back, since the last of all is compressed in its own way.
  Block block_{};
  uint32_t block_bytes_ = 0;
  uint64_t blocks_ = 0;          // before that one
  Chain chain_;                  // within the current chunk
  std::vector<Chain> subtrees_;  // those that are complete, the largest first
};

}  // namespace isotone
