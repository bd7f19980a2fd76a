#include "text/jinja/budget.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"

namespace isotone::jinja {

Budget*& Budget::current() {
  thread_local Budget* budget = nullptr;
  return budget;
}

Budget::Budget(const Limits& limits) : limits_(limits), outer_(std::exchange(current(), this)) {
  if (outer_ == nullptr) return;
  limits_.steps = std::min(limits.steps, outer_->limits_.steps);
  limits_.bytes = std::min(limits.bytes, outer_->limits_.bytes);
  scanned_ = outer_->scanned_;
}

Budget::~Budget() {
  if (outer_ != nullptr) outer_->scanned_ = scanned_;
  current() = outer_;
}

void Budget::scan(size_t bytes) {
  Budget* budget = current();
  if (budget == nullptr) return;
  budget->scanned_ += bytes;
  if (budget->scanned_ / kBytesPerStep > budget->limits_.steps) {
    fail("rendering takes more than {} steps; shorten the conversation or fix the template",
         budget->limits_.steps);
  }
}

Budget::Memory::Memory() : budget_(current()) {}

Budget::Memory::Memory(Memory&& other) noexcept
    : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}

Budget::Memory::~Memory() {
  if (budget_ != nullptr) budget_->held_ -= bytes_;
}

void Budget::Memory::add(size_t bytes) {
  if (budget_ == nullptr) return;
  if (bytes > budget_->limits_.bytes - budget_->held_) {
    fail("rendering needs more than {} MiB; shorten the conversation or fix the template",
         budget_->limits_.bytes >> 20);
  }
  budget_->held_ += bytes;
  bytes_ += bytes;
}

bool Budget::Memory::is_current() const { return budget_ == current(); }

Budget::Level::Level() : budget_(current()) {
  if (budget_ == nullptr) return;
  step();
  if (budget_->depth_ == budget_->limits_.depth) {
    fail("rendering recurses more than {} levels deep", budget_->limits_.depth);
  }
  ++budget_->depth_;
}

Budget::Level::~Level() {
  if (budget_ != nullptr) --budget_->depth_;
}

}  // namespace isotone::jinja
