// The pages of the key and value cache, and who holds them. Page p is the run of blocks that starts
// at block p * blocks_per_page().
#pragma once

#include <cstdint>
#include <functional>
#include <queue>
#include <vector>

namespace isotone {

class PagePool {
 public:
  struct Shape {
    int pages = 0;
    int blocks_per_page = 1;
    int block_positions = 1;
  };

  explicit PagePool(Shape shape) : shape_(shape) {}
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;

  int blocks_per_page() const { return shape_.blocks_per_page; }
  int block_positions() const { return shape_.block_positions; }
  int page_positions() const { return shape_.blocks_per_page * shape_.block_positions; }
  int free_pages() const { return shape_.pages - static_cast<int>(references_.size() - returned_.size()); }
  // Those that no table holds, but the prefix cache does.
  int kept_pages() const { return kept_pages_; }
  int used_pages() const { return shape_.pages - free_pages() - kept_pages_; }

  // The lowest free page, so that memory never touched stays so. One must be free.
  int32_t allocate();
  // For tables.
  void retain(int32_t page) { count(page, {.tables = 1}); }
  void release(int32_t page) { count(page, {.tables = -1}); }
  // For the prefix cache, which gives way to them.
  void keep(int32_t page) { count(page, {.keepers = 1}); }
  void let_go(int32_t page) { count(page, {.keepers = -1}); }

  bool is_shared(int32_t page) const { return references_[page].tables + references_[page].keepers > 1; }
  bool is_shared_by_tables(int32_t page) const { return references_[page].tables > 1; }

 private:
  struct References {
    int tables = 0;
    int keepers = 0;
  };

  void count(int32_t page, References change);

  Shape shape_;
  std::vector<References> references_;  // of each page that has ever been handed out
  int kept_pages_ = 0;
  std::priority_queue<int32_t, std::vector<int32_t>, std::greater<>> returned_;
};

}  // namespace isotone
