// Looks up the rows of an embedding that stays in its file. They take the form that the whole table would
// have on the card, so the same kernel reads the same bits.
#pragma once

#include "backend/cuda/loader.h"

namespace isotone::cuda {

class Gatherer {
 public:
  Gatherer(Device& device, Loader& loader)
      : device_(device), loader_(loader), memory_(device, "the embedding's rows") {}

  // Every token of the step is known.
  void look_up(const Matrix& table, bool is_packed, Embed::Index index, const Step& step, Activations output);

 private:
  void look_up_rows(const Matrix& table, bool is_packed, std::span<const int32_t> rows,
                    const Activations& output);

  Device& device_;
  Loader& loader_;
  Buffer memory_;
};

}  // namespace isotone::cuda
