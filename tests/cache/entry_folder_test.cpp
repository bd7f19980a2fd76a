#include "cache/entry_folder.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <chrono>
#include <thread>
#include <vector>

#include "engine/scratch_folder.h"
#include "isotone/error.h"

namespace isotone {
namespace {

namespace fs = std::filesystem;
using Bytes = std::vector<std::byte>;

constexpr int kSize = 4000;  // counts as 4096
constexpr int64_t kRoom = 16 * 4096;

std::string key(int number) { return fmt::format("{:040x}", number); }
std::string file(int number) { return "entries/" + key(number) + ".prefix"; }
Bytes content(int number) { return Bytes(kSize, static_cast<std::byte>(number)); }

class Entries : public testing::Test {
 protected:
  bool reads(int number) const {
    Bytes bytes(kSize);
    return folder.read(key(number), bytes) && bytes == content(number);
  }

  int64_t bytes_on_disk() const {
    int64_t total = 0;
    for (const fs::directory_entry& entry : fs::directory_iterator(scratch.path("entries")))
      total += static_cast<int64_t>(entry.file_size());
    return total;
  }

  ScratchFolder scratch;
  EntryFolder folder{scratch.path("entries"), kRoom};
};

TEST_F(Entries, AreReadBackAndPrivate) {
  EXPECT_FALSE(reads(1));
  folder.write(key(1), content(1), 0);
  EXPECT_TRUE(folder.has(key(1), kSize));
  EXPECT_TRUE(reads(1));
  EXPECT_EQ(fs::status(scratch.path("entries")).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(scratch.path(file(1))).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Entries, ADamagedOneIsDropped) {
  folder.write(key(2), content(1), 0);
  folder.write(key(1), content(1), 0);
  const std::string good = scratch.read(file(1));
  std::vector<std::string> damaged{"", good.substr(0, 30), good.substr(0, kSize), good + "x",
                                   scratch.read(file(2))};
  for (const size_t at : {0, 12, 16, 24, 40, kSize + 39}) damaged.emplace_back(good)[at] ^= 1;
  for (const std::string& bytes : damaged) {
    scratch.write(file(1), bytes);
    EXPECT_FALSE(reads(1));
    EXPECT_FALSE(fs::exists(scratch.path(file(1))));
  }
}

TEST_F(Entries, TheOldestGoAndOtherFilesStay) {
  fs::create_directories(scratch.path(file(900)));
  fs::create_symlink(scratch.write("target", "mine"), scratch.path(file(901)));
  const std::vector<std::string> others{"entries/notes.prefix", "entries/" + key(5), file(5) + ".bak"};
  for (const std::string& name : others) scratch.write(name, "mine");
  for (int number = 0; number < 40; ++number) {
    folder.write(key(number), content(number), number);
    folder.set_time(key(0), number + 1);
    EXPECT_LE(folder.bytes(), kRoom);
  }
  EXPECT_TRUE(reads(0) && reads(39) && reads(30));
  EXPECT_FALSE(reads(1) || reads(20) || reads(900) || reads(901));
  for (const std::string& name : others) EXPECT_EQ(scratch.read(name), "mine");
  EXPECT_EQ(scratch.read(file(901)), "mine");
  EXPECT_TRUE(fs::is_directory(scratch.path(file(900))));
}

TEST_F(Entries, AKilledWritersDraftGoesOnceItIsOld) {
  fs::create_directory(scratch.path("entries"));
  const std::string draft = scratch.write("entries/" + key(1) + "0123abcd.draft", "half");
  folder.trim(0);
  EXPECT_TRUE(fs::exists(draft));
  fs::last_write_time(draft, fs::last_write_time(draft) - std::chrono::hours(1));
  folder.trim(0);
  EXPECT_FALSE(fs::exists(draft));
}

TEST_F(Entries, TwoWritersShareTheFolderAndItsBound) {
  const auto fill = [&](int first) {
    EntryFolder own(scratch.path("entries"), kRoom);
    for (int number = first; number < first + 60; ++number) own.write(key(number), content(number), number);
  };
  std::thread other(fill, 0);
  fill(10);
  other.join();
  EXPECT_LE(bytes_on_disk(), kRoom + kRoom / 4);
  EXPECT_TRUE(reads(69));
}

TEST_F(Entries, AFolderThatCannotBeMadeIsAnError) {
  EntryFolder blocked(scratch.write("file", "mine") + "/entries", kRoom);
  EXPECT_THROW(blocked.write(key(1), content(1), 0), Error);
}

}  // namespace
}  // namespace isotone
