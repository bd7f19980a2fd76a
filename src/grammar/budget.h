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

// A unit stands for about ten nanoseconds, or four bytes that are kept.
constexpr size_t kSchemaUnits = 30'000'000;

// What all the schemas of one request may still spend, whether or not they compile.
struct SharedBudget {
  size_t left = 5 * kSchemaUnits;
};

class Budget {
 public:
  // `shared` may be null.
  explicit Budget(std::string_view source, SharedBudget* shared = nullptr)
      : source_(source),
        shared_(shared),
        most_(shared == nullptr ? kSchemaUnits : std::min(shared->left, kSchemaUnits)) {}
  ~Budget() {
    if (shared_ != nullptr) shared_->left -= std::min({spent_, most_, shared_->left});
  }
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  // Later errors name this place.
  void move_to(const Place* place) { place_ = place; }
  const Place* place() const { return place_; }

  void spend(size_t units) {
    spent_ += units;
    if (spent_ > most_) refuse_more();
  }
  size_t spent() const { return spent_; }

  [[noreturn]] void refuse(std::string_view reason) const;

 private:
  [[noreturn]] void refuse_more() const;

  std::string source_;
  SharedBudget* shared_;
  size_t most_;
  const Place* place_ = nullptr;
  size_t spent_ = 0;
};

// A JSON string, cut short for a message.
std::string excerpt(std::string_view text);

}  // namespace isotone::grammar
