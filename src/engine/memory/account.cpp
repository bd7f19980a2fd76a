#include "engine/memory/account.h"

#include <atomic>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace isotone {
namespace {

// Resident memory belongs to the process, so its models have to know of each other.
std::atomic<int64_t>& untouched_in_process() {
  static std::atomic<int64_t> bytes = 0;
  return bytes;
}

}  // namespace

MemoryAccount::MemoryAccount(const Terms& terms) : terms_(terms) {
  untouched_in_process() += terms_.untouched;
}

MemoryAccount::~MemoryAccount() { untouched_in_process() -= terms_.untouched; }

int64_t MemoryAccount::all_untouched() { return untouched_in_process(); }

Allowance MemoryAccount::take(int64_t bytes, std::string_view purpose) {
  std::unique_lock lock(mutex_);
  if (terms_.budget > 0 && bytes > terms_.spare - taken_) {
    fail("{} needs {} but --memory {} has only {}M left; load the model with --set engine.memoryReserve={}",
         purpose, size_flag(bytes), size_flag(terms_.budget), (terms_.spare - taken_) >> 20,
         size_flag(taken_ + bytes));
  }
  taken_ += bytes;
  lock.unlock();
  return {this, [self = shared_from_this(), bytes](const void* /*account*/) {
            const std::lock_guard giving_back(self->mutex_);
            self->taken_ -= bytes;
          }};
}

std::string size_flag(int64_t bytes) { return fmt::format("{}M", divide_up(bytes, int64_t{1} << 20)); }

}  // namespace isotone
