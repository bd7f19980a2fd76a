// Bounds the time and memory that one schema may take, and words its errors.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

namespace isotone::grammar {

constexpr uint32_t kUnbounded = std::numeric_limits<uint32_t>::max();

// One step of a JSON pointer. The root has no parent.
struct Place {
  const Place* parent = nullptr;
  std::string name;
};

// The units that all the schemas of one request have spent, whether or not they compiled.
struct SharedBudget {
  size_t spent = 0;
};

class Budget {
 public:
  // `shared` may be null.
  explicit Budget(std::string_view source, SharedBudget* shared = nullptr)
      : source_(source), shared_(shared), most_(shared == nullptr ? kUnits : left_in(*shared)) {}
  ~Budget() {
    if (shared_ != nullptr) shared_->spent += std::min(spent_, most_);
  }
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  // Later errors name this place.
  void move_to(const Place* place) { place_ = place; }
  const Place* place() const { return place_; }

  // A unit stands for about ten nanoseconds, or four bytes that are kept.
  void spend(size_t units) {
    spent_ += units;
    if (spent_ > most_) refuse_more();
  }
  size_t spent() const { return spent_; }

  [[noreturn]] void refuse(std::string_view reason) const;

 private:
  static constexpr size_t kUnits = 30'000'000;
  static constexpr size_t kSharedUnits = 5 * kUnits;

  static size_t left_in(const SharedBudget& shared) {
    return std::min(kSharedUnits - shared.spent, size_t{kUnits});
  }
  [[noreturn]] void refuse_more() const;

  std::string source_;
  SharedBudget* shared_;
  size_t most_;
  const Place* place_ = nullptr;
  size_t spent_ = 0;
};

// A JSON string.
std::string quoted(std::string_view text);
// The same, cut short for a message.
std::string excerpt(std::string_view text);

}  // namespace isotone::grammar
