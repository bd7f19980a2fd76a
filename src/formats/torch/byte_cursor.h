// Reads little-endian numbers and runs of bytes in order, and never past the end.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "base/fail.h"

namespace isotone {

class ByteCursor {
 public:
  // `what` names the bytes in errors. Both must outlive the cursor.
  ByteCursor(std::string_view bytes, std::string_view what) : rest_(bytes), what_(what) {}

  std::string_view rest() const { return rest_; }

  std::string_view take(uint64_t size) {
    if (size > rest_.size()) fail("{} ends early; download the file again", what_);
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  template <class T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

 private:
  std::string_view rest_;
  std::string_view what_;
};

}  // namespace isotone
