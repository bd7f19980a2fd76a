// Bounds the time, memory and stack that one rendering may use.
#pragma once

#include <cstddef>
#include <cstdint>

namespace isotone::jinja {

struct Limits {
  uint64_t steps = 50'000'000;       // operations, items visited, and runs of 16 bytes read
  size_t bytes = size_t{256} << 20;  // held by values at one time
  int depth = 1000;                  // blocks, expressions and calls in progress
};

// While a budget lives, all work on its thread is counted against it, so that no operation on a
// value can leave the count out. It must outlive those values. Passing a limit throws. A budget inside
// another shares its steps, and has no higher limit.
class Budget {
 public:
  explicit Budget(const Limits& limits = {});
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  static void step(size_t count = 1) { scan(count * kBytesPerStep); }
  static void scan(size_t bytes);

  // The bytes that one object holds, given back when it dies.
  class Memory {
   public:
    Memory();
    ~Memory();
    Memory(Memory&& other) noexcept;
    Memory& operator=(Memory&&) = delete;

    void add(size_t bytes);
    // False for the constants of a parsed template, which threads share.
    bool is_current() const;

   private:
    Budget* budget_;
    size_t bytes_ = 0;
  };

  // One step, and one level of recursion.
  class Level {
   public:
    Level();
    ~Level();
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;

   private:
    Budget* budget_;
  };

 private:
  static constexpr size_t kBytesPerStep = 16;

  static Budget*& current();

  Limits limits_;
  Budget* outer_;
  uint64_t scanned_ = 0;
  size_t held_ = 0;
  int depth_ = 0;
};

}  // namespace isotone::jinja
