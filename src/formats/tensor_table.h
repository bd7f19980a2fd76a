// Checks a file's table of tensors against the file, for every format.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/checkpoint.h"

namespace isotone {

// A tensor as a header describes it.
struct TensorEntry {
  std::string name;
  std::vector<int64_t> shape;  // slowest dimension first
  std::string type_name;
  std::optional<DType> type;
  int64_t offset = 0;            // from the start of the data
  std::optional<int64_t> bytes;  // where the header states it
};

// Where a file's tensors lie: from byte `start`, one after another, each padded to `alignment`.
struct DataLayout {
  int64_t start = 0;
  int64_t alignment = 1;
};

// Throws if a tensor is repeated, has the wrong size, overlaps another, leaves a gap or passes the
// end of the file.
Tensors map_tensors(std::vector<TensorEntry> entries, DataLayout layout,
                    const std::shared_ptr<const MappedFile>& file);

// Such as "[64, 128]".
std::string describe_shape(std::span<const int64_t> shape);

}  // namespace isotone
