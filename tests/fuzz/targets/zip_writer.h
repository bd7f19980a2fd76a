// Zip archives as torch.save writes them, but without checksums, which the reader then does not ask for.
#pragma once

#include <string>

#include "fuzz/targets/bundle.h"

namespace isotone::fuzz {

// A number as it lies in a file.
template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// With the 64-bit records, as for a large file.
std::string zip_bytes(const Files& entries);

}  // namespace isotone::fuzz
