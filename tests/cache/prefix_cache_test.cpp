#include "cache/prefix_cache.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace isotone {
namespace {

using Ids = std::vector<int32_t>;
constexpr int kPage = 4;

// A cache whose pages store the tokens themselves.
struct Shelf {
  explicit Shelf(int pages)
      : pool({.pages = pages, .block_positions = kPage}), memory(static_cast<size_t>(pages) * kPage) {}

  int32_t& at(const PageTable& table, int position) {
    return memory.at(table.blocks()[position / kPage] * kPage + position % kPage);
  }

  // Returns how many tokens it found, each of which it checks.
  int serve(const Ids& tokens) {
    Prefix prefix = cache.find(tokens);
    for (int position = 0; position < prefix.known; ++position)
      EXPECT_EQ(at(prefix.table, position), tokens[position]);
    const auto length = static_cast<int>(tokens.size());
    if (prefix.known < length) {
      while (prefix.table.pages_needed(prefix.known, length) > pool.free_pages()) cache.drop_oldest_run();
      std::vector<BlockCopy> copies;
      prefix.table.make_writable(prefix.known, length, copies);
      for (const BlockCopy& copy : copies)
        std::copy_n(&memory[copy.from * kPage], kPage, &memory[copy.to * kPage]);
    }
    for (int position = prefix.known; position < length; ++position)
      at(prefix.table, position) = tokens[position];
    cache.keep(tokens, prefix.table, {});
    return prefix.known;
  }

  PagePool pool;
  StatePools no_state{{}, kPage};
  PrefixCache cache{pool, no_state};
  Ids memory;
};

Ids random_ids(std::mt19937& random, int vocabulary) {
  Ids ids(1 + random() % 14);
  for (int32_t& id : ids) id = static_cast<int32_t>(random() % vocabulary);
  return ids;
}

TEST(PrefixCache, FindsTheLongestStartThatAnySequenceHad) {
  Shelf shelf(1000);
  std::mt19937 random(1);
  std::vector<Ids> served;
  for (int request = 0; request < 200; ++request) {
    const Ids tokens = random_ids(random, 2);
    int longest = 0;
    for (const Ids& earlier : served) longest = std::max(longest, common_length(earlier, tokens));
    EXPECT_EQ(shelf.serve(tokens), longest);
    served.push_back(tokens);
  }
}

TEST(PrefixCache, TheLeastRecentlyUsedGoesFirstFromItsEnd) {
  Shelf shelf(4);
  const Ids first(8, 1);
  const Ids second(8, 2);
  shelf.serve(first);
  shelf.serve(second);
  EXPECT_EQ(shelf.cache.find(first).known, 8);
  shelf.serve({3});
  EXPECT_EQ(shelf.cache.find(second).known, 4);
  EXPECT_EQ(shelf.cache.find(first).known, 8);
}

TEST(PrefixCache, ASequenceThatGrowsLeavesNoOldCopiesOfItsLastPage) {
  Shelf shelf(10);
  for (Ids tokens{1}; tokens.size() <= 7; tokens.push_back(1)) shelf.serve(tokens);
  EXPECT_EQ(shelf.pool.kept_pages(), 2);
}

TEST(PrefixCache, StaysBoundedAndRightOverThousandsOfSequences) {
  constexpr int kPages = 12;
  Shelf shelf(kPages);
  std::mt19937 random(2);
  for (int request = 0; request < 3000; ++request) {
    shelf.serve(random_ids(random, 3));
    ASSERT_LE(shelf.cache.runs(), kPages * kPage);
    ASSERT_EQ(shelf.pool.used_pages(), 0);
  }
  while (shelf.cache.drop_oldest_run()) {
  }
  EXPECT_EQ(shelf.pool.free_pages(), kPages);
}

}  // namespace
}  // namespace isotone
