#include "backend/cpu/bands.h"

#include <algorithm>

#include "backend/cpu/panel_layout.h"
#include "base/arithmetic.h"

namespace isotone::cpu {

void cut_bands(const BandOptions& options, std::vector<int>& bounds) {
  const bool tiled = options.tokens >= kTiledFromTokens;
  const int fitting =
      (kSumsScratchFloats / std::max(options.tokens, 1) - kRowPadding) / kTiledRows * kTiledRows;
  const int most = (tiled ? kTiledRows : std::min(fitting, kStreamedRows)) / options.matrices;
  // A streamed band needs a panel for each stream.
  const int least = std::min(tiled ? 2 * kChunk : 8 * kPanelRows,
                             round_up(divide_up(options.rows, options.threads), kChunk));
  bounds.assign(1, 0);
  while (bounds.back() < options.rows) {
    const int left = options.rows - bounds.back();
    const int band = std::clamp(left / (2 * options.threads) / least * least, least, most);
    bounds.push_back(bounds.back() + std::min(band, left));
  }
}

int task_tokens(int tokens) {
  // Every kernel set's token tile divides twelve.
  return round_up(divide_up(tokens, divide_up(tokens, kTaskTokens)), 12);
}

}  // namespace isotone::cpu
