// Delta compression: a series of named tensors, such as gradients or versions of an adapter, as frames
// that each hold the difference from the one before.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "isotone/adapter.h"

#pragma GCC visibility push(default)
namespace isotone {

struct DeltaOptions {
  enum class Mode {
    lossless,   // every bit, even of a NaN
    quantised,  // each difference as a small integer, with a scale for every 128
    sparse,     // only the values that moved most, exactly; a full copy is lossless
  };
  Mode mode = Mode::lossless;
  int bits = 4;         // of a quantised difference, from 2 to 16
  int full_bits = 7;    // of a value in a quantised full copy, likewise
  double share = 0.1;   // of each tensor's values, that a sparse frame holds
  int full_every = 16;  // one frame in this many is a full copy, from which decoding may begin
};

// One end of a series. A difference is taken from the last reconstruction, so what a lossy frame leaves
// out is carried into the next, and both ends hold the same bits. A coder may decode a series and then
// go on to encode. A call that throws isotone::Error leaves it as it was.
class DeltaCoder {
 public:
  // Decoding needs no options.
  explicit DeltaCoder(DeltaOptions options = {});

  // The next frame. It is a full copy if the names or shapes have changed.
  std::string encode(const NamedTensors& tensors);
  // Throws if the frame is damaged, or is a difference from anything but reconstruction().
  const NamedTensors& decode(std::string_view frame);
  // What the last frame stands for.
  const NamedTensors& reconstruction() const { return reconstruction_; }
  // Forgets the series, so that the next frame is a full copy.
  void reset() { *this = DeltaCoder(options_); }

  static bool is_full(std::string_view frame);

 private:
  DeltaOptions options_;
  NamedTensors reconstruction_;
  std::array<std::byte, 16> checksum_{};
  int64_t frames_ = 0;  // since the last full copy, which counts
};

}  // namespace isotone
#pragma GCC visibility pop
