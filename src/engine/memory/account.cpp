#include "engine/memory/account.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace isotone {
namespace {

// Resident memory belongs to the process, so its models have to know of each other.
struct Ledger {
  std::mutex mutex;  // guards the accounts too
  std::vector<const MemoryAccount*> accounts;
};

// Never destroyed, since a model may outlive every static object.
Ledger& ledger() {
  static Ledger& only = *new Ledger;
  return only;
}

}  // namespace

MemoryAccount::MemoryAccount(const Terms& terms) : terms_(terms) {
  const std::lock_guard lock(ledger().mutex);
  ledger().accounts.push_back(this);
}

MemoryAccount::~MemoryAccount() {
  const std::lock_guard lock(ledger().mutex);
  std::erase(ledger().accounts, this);
}

int64_t MemoryAccount::all_untouched() {
  const std::lock_guard lock(ledger().mutex);
  int64_t bytes = 0;
  for (const MemoryAccount* account : ledger().accounts) bytes += account->terms_.untouched;
  return bytes;
}

std::optional<int64_t> MemoryAccount::least_left() {
  const std::lock_guard lock(ledger().mutex);
  std::optional<int64_t> least;
  for (const MemoryAccount* account : ledger().accounts) {
    const int64_t left = account->terms_.spare - account->taken_;
    if (account->terms_.budget > 0) least = std::min(least.value_or(left), left);
  }
  return least;
}

Allowance MemoryAccount::take(int64_t bytes, std::string_view purpose) {
  std::unique_lock lock(ledger().mutex);
  if (terms_.budget > 0 && bytes > terms_.spare - taken_) {
    fail("{} needs {} but --memory {} has only {}M left; load the model with --set engine.memoryReserve={}",
         purpose, size_flag(bytes), size_flag(terms_.budget), (terms_.spare - taken_) >> 20,
         size_flag(taken_ + bytes));
  }
  taken_ += bytes;
  lock.unlock();
  return {this, [self = shared_from_this(), bytes](const void* /*account*/) {
            const std::lock_guard giving_back(ledger().mutex);
            self->taken_ -= bytes;
          }};
}

std::string size_flag(int64_t bytes) { return fmt::format("{}M", divide_up(bytes, int64_t{1} << 20)); }

}  // namespace isotone
