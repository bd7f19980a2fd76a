#include "cache/page_pool.h"

#include "base/fail.h"

namespace isotone {

int32_t PagePool::allocate() {
  if (free_pages() == 0) fail("all {} pages of the cache are in use", shape_.pages);
  if (returned_.empty()) {
    references_.push_back(1);
    return static_cast<int32_t>(references_.size() - 1);
  }
  const int32_t page = returned_.top();
  returned_.pop();
  references_[page] = 1;
  return page;
}

void PagePool::release(int32_t page) {
  if (--references_[page] == 0) returned_.push(page);
}

}  // namespace isotone
