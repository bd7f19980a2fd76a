#include <gtest/gtest.h>

#include "cache/page_table.h"
#include "isotone/error.h"

namespace isotone {
namespace {

using Ids = std::vector<int32_t>;

Ids blocks(const PageTable& table) { return {table.blocks().begin(), table.blocks().end()}; }

class Cache : public testing::Test {
 protected:
  PageTable table_of(int positions) {
    PageTable table(pool);
    table.make_writable(0, positions, copies);
    return table;
  }

  PagePool pool{{.pages = 4, .blocks_per_page = 3, .block_positions = 2}};
  std::vector<BlockCopy> copies;
};

TEST_F(Cache, HandsOutTheLowestPageUntilNoneIsLeft) {
  for (int page = 0; page < 3; ++page) EXPECT_EQ(pool.allocate(), page);
  pool.release(0);
  pool.release(2);
  for (const int page : {0, 2, 3}) EXPECT_EQ(pool.allocate(), page);
  EXPECT_THROW(pool.allocate(), Error);
}

TEST_F(Cache, ATableGrowsAndShrinksByWholePages) {
  PageTable table = table_of(7);
  EXPECT_EQ(blocks(table), (Ids{0, 1, 2, 3, 4, 5}));
  EXPECT_EQ(table.pages_needed(7, 12), 0);
  EXPECT_EQ(table.pages_needed(7, 13), 1);
  table.truncate(6);
  EXPECT_EQ(pool.free_pages(), 3);
  table = PageTable();
  EXPECT_EQ(pool.free_pages(), 4);
}

TEST_F(Cache, WritingToASharedPageCopiesOnlyTheBlocksInUse) {
  const PageTable first = table_of(12);
  PageTable second = first.share(9);
  EXPECT_EQ(pool.free_pages(), 2);
  EXPECT_EQ(second.pages_needed(9, 10), 1);
  second.make_writable(9, 10, copies);
  EXPECT_EQ(blocks(first), (Ids{0, 1, 2, 3, 4, 5}));
  EXPECT_EQ(blocks(second), (Ids{0, 1, 2, 6, 7, 8}));
  ASSERT_EQ(copies.size(), 2U);
  EXPECT_EQ(copies[1].from, 4);
  EXPECT_EQ(copies[1].to, 7);
}

TEST_F(Cache, TheLastHolderOfAPageWritesInPlace) {
  const PageTable second = table_of(5).share(3);
  EXPECT_EQ(second.pages_needed(3, 6), 0);
  EXPECT_EQ(pool.free_pages(), 3);
}

}  // namespace
}  // namespace isotone
