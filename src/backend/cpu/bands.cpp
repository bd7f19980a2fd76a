#include "backend/cpu/bands.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace isotone::cpu {

void cut_bands(const BandOptions& options, std::vector<int>& bounds) {
  const bool tiled = options.tokens >= kTiledFromTokens;
  const int fitting =
      (kSumsScratchFloats / std::max(options.tokens, 1) - kRowPadding) / kTiledRows * kTiledRows;
  const int most = (tiled ? kTiledRows : std::min(fitting, kStreamedRows)) / options.matrices;
  // A short band starts its streams afresh, but the more threads there are, the more of them wait for a long
  // one.
  const int least = std::min(std::clamp(kTiledRows / options.threads / kChunk, 1, tiled ? 2 : 4) * kChunk,
                             round_up(divide_up(options.rows, options.threads), kChunk));
  const int shares = divide_up(2 * options.threads, std::min(options.runs, 2));
  bounds.assign(1, 0);
  while (bounds.back() < options.rows) {
    const int left = options.rows - bounds.back();
    const int band = std::clamp(left / shares / least * least, least, most);
    bounds.push_back(bounds.back() + std::min(band, left));
  }
}

int task_tokens(int tokens) {
  // The token tile of every set's vector kernels divides twelve.
  return round_up(divide_up(tokens, divide_up(tokens, kTaskTokens)), 12);
}

}  // namespace isotone::cpu
