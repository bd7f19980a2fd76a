// Where one sequence's positions lie in the cache. Tables share pages until one of them writes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cache/page_pool.h"

namespace isotone {

struct BlockCopy {
  int32_t from = 0;
  int32_t to = 0;
};

// Must not outlive its pool.
class PageTable {
 public:
  PageTable() = default;
  explicit PageTable(PagePool& pool) : pool_(&pool) {}
  // A table that shares these pages.
  PageTable(PagePool& pool, std::span<const int32_t> pages);
  ~PageTable() { truncate(0); }
  PageTable(PageTable&& other) noexcept;
  PageTable& operator=(PageTable&& other) noexcept;

  // Position p lies in block blocks()[p / block_positions]. A forgotten page's blocks are -1.
  std::span<const int32_t> blocks() const { return blocks_; }
  int32_t page(int index) const;
  // The first position of the first page that is not forgotten.
  int first_position() const { return forgotten_ * pool_->page_positions(); }

  // A table that shares the pages of the first `positions`.
  PageTable share(int positions) const;
  // Gives up the pages that hold none of the first `positions`.
  void truncate(int positions);
  // Gives up the pages that end at or before `position`.
  void forget_before(int position);
  // Makes an empty table one that has given those up.
  void skip_to(int position);

  // How many free pages make_writable() would take.
  int pages_needed(int begin, int end) const;
  // The same, were the prefix cache empty.
  int pages_claimed(int begin, int end) const;
  // Gives positions [begin, end) pages that no other table holds. Appends the copies that must be
  // made, in order, to keep the positions before `begin`.
  void make_writable(int begin, int end, std::vector<BlockCopy>& copies);

 private:
  int pages() const;
  int count_missing(int begin, int end, bool (PagePool::*is_shared)(int32_t) const) const;
  void put_page(int index, int32_t page);

  PagePool* pool_ = nullptr;
  std::vector<int32_t> blocks_;
  int forgotten_ = 0;  // leading pages
};

}  // namespace isotone
