#include <gmock/gmock.h>

#include <atomic>
#include <chrono>
#include <limits>
#include <thread>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/saved_text.h"
#include "base/thread_pool.h"
#include "system/pages.h"

namespace isotone {
namespace {

using namespace std::string_literals;

TEST(ThreadPool, RunsEveryTaskOnceOverManyJobs) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    std::vector<int> runs(40);
    std::vector<int> expected(40);
    for (int job = 0; job < 2000; ++job) {
      pool.run(job % 41, [&](int task, int worker) { runs[task] += worker < threads ? 1 : 1000000; });
      for (int task = 0; task < job % 41; ++task) ++expected[task];
    }
    EXPECT_EQ(runs, expected) << threads << " threads";
  }
}

TEST(ThreadPool, WakesWorkersThatFellAsleep) {
  ThreadPool pool(2);
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  std::atomic<int> arrived = 0;
  // Neither task ends until both have begun, so one thread alone would never return.
  pool.run(2, [&](int, int) {
    for (++arrived; arrived < 2;) std::this_thread::yield();
  });
  EXPECT_EQ(arrived, 2);
}

TEST(ThreadPool, RethrowsATasksErrorAndGoesOn) {
  ThreadPool pool(3);
  EXPECT_THROW(pool.run(20, [](int task, int) { task % 7 == 3 ? fail("task {}", task) : void(); }), Error);
  std::atomic<int> sum = 0;
  pool.run(5, [&](int task, int) { sum += task; });
  EXPECT_EQ(sum, 10);
}

TEST(SavedText, EveryWayOfSavingGivesTheSameText) {
  const std::string clean = "\xC3\xA9\n\xF0\x9F\x98\x80";
  for (const std::string& saved :
       {clean, "\xEF\xBB\xBF\xC3\xA9\r\n\xF0\x9F\x98\x80"s, "\xFF\xFE\xE9\0\r\0\n\0\x3D\xD8\0\xDE"s,
        "\xFE\xFF\0\xE9\0\n\xD8\x3D\xDE\0"s}) {
    EXPECT_EQ(decode_saved_text(saved, "notes.txt"), clean);
  }
  EXPECT_EQ(decode_saved_text("a\rb\r", "notes.txt"), "a\rb\r");
}

TEST(SavedText, AnEncodingThatItCannotReadIsNamed) {
  for (const std::string& saved : {"a\0b\0"s, "\0a\0b"s, "\xFF\xFE\0\0a\0\0\0"s, "\0\0\xFE\xFF\0\0\0a"s}) {
    EXPECT_THAT(
        [&] { decode_saved_text(saved, "notes.txt"); },
        testing::ThrowsMessage<Error>(testing::HasSubstr("UTF-16 without a byte-order mark, UTF-32")));
  }
}

TEST(SavedText, HalfAUtf16CharacterIsAnError) {
  EXPECT_THROW(decode_saved_text("\xFF\xFE\x41", "notes.txt"), Error);
  EXPECT_THROW(decode_saved_text("\xFF\xFE\x3D\xD8", "notes.txt"), Error);
}

TEST(Arithmetic, OverflowAndNegativeSizesAreErrors) {
  constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
  EXPECT_EQ(checked_multiply(int64_t{1} << 31, int64_t{1} << 31, "size"), int64_t{1} << 62);
  EXPECT_THROW(checked_multiply(int64_t{1} << 32, int64_t{1} << 31, "size"), Error);
  EXPECT_THROW(checked_multiply(-1, -1, "size"), Error);
  EXPECT_THROW(checked_add(kLargest, 1, "size"), Error);
}

TEST(Pages, AreZeroedAndAnImpossibleSizeIsAnError) {
  const Pages pages(5 << 20, "a test");
  EXPECT_EQ(pages.data()[(5 << 20) - 1], std::byte{0});
  EXPECT_THROW(Pages(size_t{1} << 62, "a test"), Error);
}

}  // namespace
}  // namespace isotone
