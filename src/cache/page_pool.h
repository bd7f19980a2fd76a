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

  // The lowest free page, so that memory never touched stays so. One must be free.
  int32_t allocate();
  void retain(int32_t page) { ++references_[page]; }
  void release(int32_t page);
  bool is_shared(int32_t page) const { return references_[page] > 1; }

 private:
  Shape shape_;
  std::vector<int> references_;  // of each page that has ever been handed out
  std::priority_queue<int32_t, std::vector<int32_t>, std::greater<>> returned_;
};

}  // namespace isotone
