// Prefixes that outlive their engine.
#include <gmock/gmock.h>

#include <thread>

#include "engine/disk/rates.h"
#include "engine/replies.h"
#include "engine/scratch_folder.h"

namespace isotone {
namespace {

namespace fs = std::filesystem;

const Ids kPrompt = random_ids(153, 1);
const std::vector<int> kEnds{50, 150};

class Disk : public testing::Test {
 protected:
  Engine start(const std::string& model, std::vector<Setting> settings = {}) {
    settings.insert(settings.begin(), {"kvcache.directory", scratch.path("cache")});
    return shared_engine(model, settings,
                         [this](std::string_view message) { warnings.emplace_back(message); });
  }

  // Starts an engine for this one prompt, whose reply must be a cold run's. Returns the cached tokens.
  int restart(const std::string& model, const Ids& prompt, const std::vector<Setting>& settings = {}) {
    int cached = 0;
    Engine engine = start(model, settings);
    std::vector<Setting> diskless = settings;
    diskless.push_back({"kvcache.directory", "null"});
    Engine cold = start(model, diskless);
    EXPECT_EQ(sample(engine, prompt, 4, &cached, kEnds), sample(cold, prompt, 4));
    return cached;
  }

  std::vector<fs::path> entries() const {
    std::vector<fs::path> paths(fs::directory_iterator(scratch.path("cache/prefixes")), {});
    // Not the checksums of the model's files.
    std::erase_if(paths, [](const fs::path& path) { return fs::file_size(path) < 100; });
    return paths;
  }

  ScratchFolder scratch;
  std::vector<std::string> warnings;
};

class DiskOfEachKind : public Disk, public testing::WithParamInterface<std::string> {};

TEST_P(DiskOfEachKind, ARestartResumesAtMessagesAndAtTheEndOfTheReply) {
  Ids continued = kPrompt;
  {
    Engine engine = start(GetParam());
    for (const auto& token : sample(engine, kPrompt, 40, nullptr, kEnds)) continued.push_back(token.first);
  }
  EXPECT_EQ(restart(GetParam(), continued, {{"kvcache.pageSize", "128"}}), 192);
  EXPECT_GE(restart(GetParam(), kPrompt, {{"kvcache.layout", "contiguous"}, {"kvcache.maxSeqLen", "200"}}),
            150);
  const Ids edited = joined({kPrompt.begin(), kPrompt.begin() + 66}, {1, 2, 3});
  EXPECT_GE(restart(GetParam(), edited), 50);
  EXPECT_THAT(warnings, testing::IsEmpty());
}

TEST_P(DiskOfEachKind, DamagedEntriesAreDroppedAndWrittenAgain) {
  EXPECT_EQ(restart(GetParam(), kPrompt), 0);
  bool truncate = false;
  for (const fs::path& path : entries()) {
    std::string bytes = scratch.read(path.string());
    bytes[bytes.size() / 2] ^= 1;
    scratch.write(path.string(), (truncate = !truncate) ? bytes.substr(0, bytes.size() - 1) : bytes);
  }
  EXPECT_EQ(restart(GetParam(), kPrompt), 0);
  EXPECT_EQ(restart(GetParam(), kPrompt), 150);
  EXPECT_THAT(warnings, testing::IsEmpty());
}

TEST_P(DiskOfEachKind, CallersRestoreOnePrefixTogether) {
  restart(GetParam(), kPrompt);
  Engine cold = shared_engine(GetParam());
  const Text expected = sample(cold, kPrompt, 6);
  Engine engine = start(GetParam());
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&] {
      int cached = 0;
      EXPECT_EQ(sample(engine, kPrompt, 6, &cached, kEnds), expected);
      EXPECT_GE(cached, 150);
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Fixtures, DiskOfEachKind, testing::ValuesIn(kKindsOfModel));

constexpr char kDiskModel[] = "fixtures/llama";

TEST_F(Disk, IsWrittenWhileTheEngineLives) {
  Engine engine = start(kDiskModel);
  sample(engine, kPrompt, 1, nullptr, kEnds);
  // Two whole blocks, and the third as far as the last message and as far as the end.
  const auto written = [&] {
    const fs::directory_iterator files(scratch.path("cache/prefixes"));
    return std::count_if(begin(files), end(files), [](const fs::directory_entry& file) {
      return file.path().extension() == ".prefix" && file.file_size() > 100;
    });
  };
  for (int waits = 0; written() < 4 && waits < 6000; ++waits)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_GT(engine.status().disk_bytes, 0);
  EXPECT_EQ(restart(kDiskModel, kPrompt), 150);
}

TEST_F(Disk, TheNextTurnWritesOnlyWhatIsNew) {
  restart(kDiskModel, kPrompt);
  const size_t before = entries().size();
  restart(kDiskModel, joined(kPrompt, random_ids(64, 2)));
  // A whole block, and the two ends.
  EXPECT_EQ(entries().size(), before + 3);
}

TEST_F(Disk, OtherNumericsOrAnotherProgramMiss) {
  restart(kDiskModel, kPrompt);
  EXPECT_EQ(
      restart(kDiskModel, kPrompt, {{"engine.threads", "2"}, {"engine.chunk", "9"}, {"sampling.topK", "1"}}),
      150);
  for (const Setting& setting : std::vector<Setting>{
           {"kvcache.kvDtype", "f32"},
           {"engine.quantize", "q8_0"},
           {"compute.activationDtype", "f32"},
           {"engine.device", "reference"},
           {"executionPatch.add",
            R"({"step": {"id": "twice", "op": "scale", "factor": 2}, "insertAfter": "head"})"}}) {
    EXPECT_EQ(restart(kDiskModel, random_ids(50, 1), {setting}), 0) << setting.key;
    EXPECT_EQ(restart(kDiskModel, random_ids(50, 1), {setting}), 42) << setting.key;
  }
}

TEST_F(Disk, ACopyOfTheModelHitsAndAChangedFileOfTheSameNameMisses) {
  restart(kDiskModel, kPrompt);
  fs::copy(kDiskModel, scratch.path("model"));
  EXPECT_EQ(restart(scratch.path("model"), kPrompt), 150);
  const std::string name = "model/model.safetensors";
  const auto time = fs::last_write_time(scratch.path(name));
  std::string weights = scratch.read(name);
  weights[weights.size() - 400] ^= 1;
  fs::last_write_time(scratch.write(name, weights), time);
  EXPECT_EQ(restart(scratch.path("model"), kPrompt), 0);
}

TEST_F(Disk, StaysWithinItsBoundAndKeepsTheNewest) {
  const std::vector<Setting> small{{"kvcache.directoryMaxMiB", "1"}, {"kvcache.kvDtype", "f32"}};
  constexpr uint32_t kPrompts = 12;
  for (uint32_t seed = 0; seed < kPrompts; ++seed) {
    Engine engine = start(kDiskModel, small);
    sample(engine, random_ids(42, seed), 1);
  }
  uintmax_t total = 0;
  for (const fs::path& path : entries()) total += fs::file_size(path);
  EXPECT_LE(total, 1U << 20);
  EXPECT_EQ(restart(kDiskModel, random_ids(42, kPrompts - 1), small), 34);
  EXPECT_EQ(restart(kDiskModel, random_ids(42, 0), small), 0);
}

TEST_F(Disk, IsLeftUnreadOnceComputingIsKnownToBeQuicker) {
  const auto cached_from_a_slow_disk = [&](const Ids& prompt) {
    const Config config =
        read_config({.settings = {{"engine.threads", "1"}, {"kvcache.directory", scratch.path("cache")}}});
    const auto checkpoint = open_model(kDiskModel);
    Runtime runtime = make_shared_runtime(load_configured(*checkpoint, config.values()), *checkpoint, config,
                                          warnings_of({}));
    runtime.disk.read_ms_per_byte = 1e6;
    Engine engine(std::move(runtime));
    int cached = 0;
    sample(engine, prompt, 4, &cached, kEnds);
    return cached;
  };
  restart(kDiskModel, kPrompt);
  EXPECT_EQ(cached_from_a_slow_disk(kPrompt), 150);
  // This one is long enough to be timed, and the folder remembers the rate.
  restart(kDiskModel, random_ids(300, 2));
  EXPECT_EQ(cached_from_a_slow_disk(kPrompt), 0);
  EXPECT_EQ(restart(kDiskModel, kPrompt), 150);
}

TEST(DiskRates, FavourWhatIsQuickerAndNowAndThenTryTheDiskAgain) {
  constexpr int64_t kBytes = 500 << 20;
  Rates rates;
  rates.note_prefill(0, 4000, 120);
  rates.note_read(1000, 1e6);
  EXPECT_TRUE(rates.favours_reading(kBytes, 0, 4000));
  rates.note_read(kBytes / 16, 441.0 / 16);
  rates.note_prefill(0, 10, 1e6);
  EXPECT_TRUE(rates.favours_reading(kBytes, 60000, 64000));
  int refusals = 0;
  while (refusals < 100 && !rates.favours_reading(kBytes, 0, 4000)) ++refusals;
  EXPECT_EQ(refusals, 16);
  EXPECT_FALSE(rates.favours_reading(kBytes, 0, 4000));
  rates.note_prefill(0, 4000, 19200);
  EXPECT_TRUE(rates.favours_reading(kBytes, 0, 4000));
}

TEST_F(Disk, AFolderThatCannotBeWrittenDrawsOneWarningAndFailsNothing) {
  scratch.write("cache", "a file in the way");
  {
    Engine engine = start(kDiskModel);
    const Text text = sample(engine, kPrompt, 2);
    EXPECT_EQ(sample(engine, kPrompt, 2), text);
  }
  EXPECT_THAT(warnings, testing::ElementsAre("cannot keep prefixes in " + scratch.path("cache/prefixes") +
                                             ": Not a directory"));
  EXPECT_EQ(scratch.read("cache"), "a file in the way");
}

}  // namespace
}  // namespace isotone
