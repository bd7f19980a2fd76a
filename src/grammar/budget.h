// Bounds the time and memory that one schema may take, and words its errors.
#pragma once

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

class Budget {
 public:
  explicit Budget(std::string_view source) : source_(source) {}

  // Later errors name this place.
  void move_to(const Place* place) { place_ = place; }
  const Place* place() const { return place_; }

  // A unit stands for about ten nanoseconds, or four bytes that are kept.
  void spend(size_t units) {
    spent_ += units;
    if (spent_ > kUnits) refuse("the schema is too complex to compile; simplify it");
  }

  [[noreturn]] void refuse(std::string_view reason) const;

 private:
  static constexpr size_t kUnits = 30'000'000;

  std::string source_;
  const Place* place_ = nullptr;
  size_t spent_ = 0;
};

// A JSON string.
std::string quoted(std::string_view text);
// The same, cut short for a message.
std::string excerpt(std::string_view text);

}  // namespace isotone::grammar
