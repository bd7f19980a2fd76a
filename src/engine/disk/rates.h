// How fast prefixes have been read and computed, which decides whether reading one pays. It reads no clock.
#pragma once

#include <cstdint>
#include <mutex>

namespace isotone {

// Zeros until it is measured. It is kept on disk, since the first prompt after a restart needs it.
struct PrefillRate {
  double ms_per_token = 0;
  double position = 0;  // the mean of those tokens'
};

// Safe from many threads. While either rate is unknown, everything is read.
class Rates {
 public:
  explicit Rates(double read_ms_per_byte = 0) : read_ms_per_byte_(read_ms_per_byte) {}

  // Both ignore work so small that its time is mostly noise.
  void note_read(int64_t bytes, double ms);
  void note_prefill(int begin, int end, double ms);

  PrefillRate prefill() const;
  void set_prefill(const PrefillRate& rate);

  // Whether to read so many bytes, and not compute the positions from `begin` to `end`. After some refusals
  // it agrees once, so that a disk that was slow for a while is measured again.
  bool favours_reading(int64_t bytes, int begin, int end);

 private:
  mutable std::mutex mutex_;
  double read_ms_per_byte_;
  PrefillRate prefill_;
  int refusals_ = 0;  // since the last read that was timed
};

}  // namespace isotone
