#include "cache/page_table.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"

namespace isotone {

PageTable::PageTable(PagePool& pool, std::span<const int32_t> pages) : pool_(&pool) {
  for (int index = 0; index < std::ssize(pages); ++index) {
    put_page(index, pages[index]);
    pool.retain(pages[index]);
  }
}

PageTable::PageTable(PageTable&& other) noexcept
    : pool_(other.pool_),
      blocks_(std::exchange(other.blocks_, {})),
      forgotten_(std::exchange(other.forgotten_, 0)) {}

PageTable& PageTable::operator=(PageTable&& other) noexcept {
  if (this == &other) return *this;
  truncate(0);
  pool_ = other.pool_;
  blocks_ = std::exchange(other.blocks_, {});
  forgotten_ = std::exchange(other.forgotten_, 0);
  return *this;
}

PageTable PageTable::share(int positions) const {
  PageTable copy(*pool_);
  const int shared = divide_up(positions, pool_->page_positions());
  copy.skip_to(std::min(forgotten_, shared) * pool_->page_positions());
  for (int index = copy.forgotten_; index < shared; ++index) {
    copy.put_page(index, page(index));
    pool_->retain(page(index));
  }
  return copy;
}

void PageTable::truncate(int positions) {
  while (!blocks_.empty() && (pages() - 1) * pool_->page_positions() >= positions) {
    if (pages() > forgotten_) pool_->release(page(pages() - 1));
    blocks_.resize(blocks_.size() - pool_->blocks_per_page());
    forgotten_ = std::min(forgotten_, pages());
  }
}

void PageTable::forget_before(int position) {
  const size_t size = pool_->blocks_per_page();
  for (; forgotten_ < std::min(pages(), position / pool_->page_positions()); ++forgotten_) {
    pool_->release(page(forgotten_));
    std::fill_n(&blocks_[forgotten_ * size], size, -1);
  }
}

void PageTable::skip_to(int position) {
  forgotten_ = position / pool_->page_positions();
  blocks_.assign(static_cast<size_t>(forgotten_) * pool_->blocks_per_page(), -1);
}

int PageTable::pages_needed(int begin, int end) const {
  return count_missing(begin, end, &PagePool::is_shared);
}

int PageTable::pages_claimed(int begin, int end) const {
  return count_missing(begin, end, &PagePool::is_shared_by_tables);
}

int PageTable::count_missing(int begin, int end, bool (PagePool::*is_shared)(int32_t) const) const {
  int missing = 0;
  for (int index = begin / pool_->page_positions(); index * pool_->page_positions() < end; ++index) {
    missing += index >= pages() || (pool_->*is_shared)(page(index)) ? 1 : 0;
  }
  return missing;
}

void PageTable::make_writable(int begin, int end, std::vector<BlockCopy>& copies) {
  const int size = pool_->blocks_per_page();
  for (int index = begin / pool_->page_positions(); index * pool_->page_positions() < end; ++index) {
    if (index >= pages()) {
      put_page(index, pool_->allocate());
    } else if (const int32_t shared = page(index); pool_->is_shared(shared)) {
      const int32_t own = pool_->allocate();
      const int kept = divide_up(begin, pool_->block_positions()) - index * size;
      for (int block = 0; block < kept; ++block) {
        copies.push_back({.from = shared * size + block, .to = own * size + block});
      }
      put_page(index, own);
      pool_->release(shared);
    }
  }
}

int PageTable::pages() const { return static_cast<int>(blocks_.size()) / pool_->blocks_per_page(); }

int32_t PageTable::page(int index) const {
  return blocks_[static_cast<size_t>(index) * pool_->blocks_per_page()] / pool_->blocks_per_page();
}

void PageTable::put_page(int index, int32_t page) {
  const size_t size = pool_->blocks_per_page();
  blocks_.resize(std::max(blocks_.size(), (index + 1) * size));
  std::iota(&blocks_[index * size], &blocks_[index * size] + size, page * pool_->blocks_per_page());
}

}  // namespace isotone
