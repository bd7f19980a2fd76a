#include "cache/page_pool.h"

#include "base/fail.h"

namespace isotone {

int32_t PagePool::allocate() {
  if (free_pages() == 0) fail("all {} pages of the cache are in use", shape_.pages);
  if (returned_.empty()) {
    references_.push_back({.tables = 1});
    return static_cast<int32_t>(references_.size() - 1);
  }
  const int32_t page = returned_.top();
  returned_.pop();
  references_[page] = {.tables = 1};
  return page;
}

void PagePool::count(int32_t page, References change) {
  References& references = references_[page];
  if (references.tables == 0) --kept_pages_;
  references.tables += change.tables;
  references.keepers += change.keepers;
  if (references.tables > 0) return;
  if (references.keepers > 0) {
    ++kept_pages_;
  } else {
    returned_.push(page);
  }
}

}  // namespace isotone
