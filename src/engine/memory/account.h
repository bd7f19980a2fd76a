// What a loaded model has been promised, and what its budget still has to give.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace isotone {

// Bytes of a budget, which go back to it with the last copy of this.
using Allowance = std::shared_ptr<const void>;

// Safe from many threads.
class MemoryAccount : public std::enable_shared_from_this<MemoryAccount> {
 public:
  struct Terms {
    int64_t budget = 0;     // `engine.memory`, or 0 if that is not set
    int64_t spare = 0;      // of the budget, the reserve included
    int64_t untouched = 0;  // promised to the model, but not resident once it is loaded
  };
  explicit MemoryAccount(const Terms& terms);
  ~MemoryAccount();
  MemoryAccount(const MemoryAccount&) = delete;
  MemoryAccount& operator=(const MemoryAccount&) = delete;

  // Throws, naming `purpose` and the reserve that would do, if a stated budget has too little left.
  Allowance take(int64_t bytes, std::string_view purpose);

  // What the process's living models may still add to its resident memory.
  static int64_t all_untouched();
  // The least that any of their stated budgets has left.
  static std::optional<int64_t> least_left();

 private:
  Terms terms_;
  int64_t taken_ = 0;
};

// A size as a flag takes it, rounded up to whole mebibytes: "212M".
std::string size_flag(int64_t bytes);

}  // namespace isotone
