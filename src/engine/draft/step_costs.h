// What drafted rows add to the time of a step. The machine's speed and the context change all the time, so
// each step is compared only with its neighbours.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>

namespace isotone {

// The most drafted rows in a step.
constexpr int kMostDrafted = 63;

// The latest few measurements of one thing, which are forgotten once they are old. Times count steps.
class Samples {
 public:
  void add(double value, int64_t time);
  // A little under their median, since noise only ever slows a step. Unset while they are too few.
  std::optional<double> typical(int64_t time) const;

 private:
  std::array<double, 7> values_{};
  int64_t count_ = 0;
  int64_t time_ = 0;
  double typical_ = 0;
};

class StepCosts {
 public:
  // Until it has measured, it takes a row to add `row_cost` times a step of one row.
  explicit StepCosts(double row_cost) : row_cost_(row_cost) {}

  // By its drafted rows, the time of a step of so many sequences, as a multiple of the time with none.
  std::span<const double> relative(int sequences) { return curve(sequences).relative; }
  // The latest time with none; 0 if it is not known.
  double plain_ms() const { return plain_ms_; }
  // Whether it has been too long since a step with none, which all others are compared with.
  bool wants_plain(int sequences) { return curve(sequences).since_plain >= kLongestWithoutPlain; }
  int64_t steps() const { return steps_; }

  void record(int sequences, int drafted, double ms);
  // The next step has other sequences than the last, and cannot be compared with it.
  void interrupt() { recent_.clear(); }

 private:
  static constexpr int kLongestWithoutPlain = 64;

  struct Curve {
    std::array<Samples, kMostDrafted + 1> samples;
    std::array<double, kMostDrafted + 1> relative{};
    int since_plain = kLongestWithoutPlain;
  };
  struct Timed {
    int drafted = 0;
    double ms = 0;
  };

  Curve& curve(int sequences);
  void fit(Curve& curve, int sequences) const;
  double level(const Curve& curve, int left_out) const;

  double row_cost_;
  std::map<int, Curve> curves_;  // for 1, 2, up to 4, up to 8, ... sequences
  std::deque<Timed> recent_;
  int sequences_ = 0;  // in those steps
  double plain_ms_ = 0;
  int64_t steps_ = 0;
};

}  // namespace isotone
