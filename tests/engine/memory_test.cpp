// The accountant keeps to its budget, and no placement changes a bit.
#include <gtest/gtest.h>

#include <filesystem>
#include <random>

#include "backend/cpu/cpu.h"
#include "backend/cpu/footprint.h"
#include "engine/memory/opening.h"
#include "engine/scratch_folder.h"
#include "fixtures/fixtures.h"
#include "fixtures/scratch_model.h"
#include "isotone/plan.h"
#include "system/resources.h"

namespace isotone {
namespace {

constexpr int64_t kMega = 1 << 20;

bool has(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

// A step without outputs, which leaves windows out, and then the whole prompt, and its first token alone.
std::vector<float> logits_with(const Program& program, int positions, const Placement& placement) {
  const auto executor = make_cpu_executor(program, {.threads = 2, .max_rows = 80, .placement = placement});
  const int width = program.values[program.result].width;
  const int32_t zero = 0;
  const StepSequence first{.rows = 1, .blocks = {&zero, 1}};
  executor->run({.tokens = {&zero, 1}, .sequences = {&first, 1}}, {}, nullptr);
  std::vector<float> logits = run_fixture_prompt(*executor, width, positions);
  logits.resize(logits.size() + width);
  executor->run({.tokens = {&zero, 1}, .sequences = {&first, 1}, .output_rows = {&zero, 1}},
                std::span(logits).last(width), nullptr);
  return logits;
}

TEST(Placement, ChangesNoBitInAnyFormat) {
  const std::vector<std::pair<const char*, const char*>> models{
      {"llama", ""},    {"llama", "q8_0"}, {"llama-gguf", ""},       {"gpt2", ""},
      {"rdrr-q4k", ""}, {"s0-torch", ""},  {"granite-moe-gguf", ""}, {"qwen35-moe", "q8_0"}};
  for (const auto& [name, quantize] : models) {
    const LoadedModel model = load_fixture(name, quantize);
    const Program& program = model.program;
    const int positions = model.context_is_hard ? model.context_length : 80;
    const Footprint whole = cpu_footprint(program, {}, {.context = 128, .outputs = 80}).footprint;
    const std::vector<float> expected = logits_with(program, positions, {});
    for (const bool direct : {false, true}) {
      const Placement none{.matrix_bytes = 0,
                           .embedding_resident = false,
                           .head_resident = false,
                           .head_chunk_rows = 1,
                           .expert_bytes = 2 * whole.largest_expert,
                           .direct_reads = direct};
      const Placement half{.matrix_bytes = whole.matrices / 2, .direct_reads = direct};
      EXPECT_TRUE(logits_with(program, positions, none) == expected)
          << name << " " << quantize << " " << direct;
      EXPECT_TRUE(logits_with(program, positions, half) == expected)
          << name << " " << quantize << " " << direct;
    }
  }
}

TEST(Placement, AStreamedFileThatIsCutShortFailsTheStep) {
  const ScratchFolder folder;
  std::filesystem::copy(fixture_path("llama"), folder.path("model"));
  const Program program = load_model(*open_model(folder.path("model")), {}).program;
  const int width = program.values[program.result].width;
  const std::string weights = folder.read("model/model.safetensors");
  const auto resident = make_cpu_executor(program, {.max_rows = 80});
  const std::vector<float> expected = run_fixture_prompt(*resident, width);
  for (const bool direct : {false, true}) {
    const auto executor = make_cpu_executor(
        program, {.max_rows = 80, .placement = {.matrix_bytes = 0, .direct_reads = direct}});
    std::filesystem::resize_file(folder.path("model/model.safetensors"), weights.size() * 3 / 4);
    // The head would be read through the map, but no step gets that far.
    EXPECT_TRUE(has(error_of([&] { run_fixture_prompt(*executor, width); }), "the file ends before"));
    folder.write("model/model.safetensors", weights);
    EXPECT_TRUE(run_fixture_prompt(*executor, width) == expected);
  }
}

TEST(LargeWeights, AHeadAboveTheRatioIsChunkedWithTheSameBits) {
  const auto head_place = [](const LoadOptions& load) {
    for (const MemoryPlan::Part& part : plan("fixtures/llama", load, {.speed = false}).parts) {
      if (part.name.starts_with("head")) return part.place;
    }
    return MemoryPlan::Place::gpu;
  };
  const LoadOptions plain{.settings = {{"engine.device", "cpu"}}};
  LoadOptions load = plain;
  load.settings.insert(load.settings.end(),
                       {{"largeWeights.safetyRatio", "0"}, {"largeWeights.lmHeadChunkRows", "32"}});
  EXPECT_EQ(head_place(plain), MemoryPlan::Place::host);
  EXPECT_EQ(head_place(load), MemoryPlan::Place::disk);
  EXPECT_TRUE(Model("fixtures/llama", load).logits(fixture_prompt()) ==
              Model("fixtures/llama", plain).logits(fixture_prompt()));
  load.settings.push_back({"largeWeights.enabled", "false"});
  EXPECT_EQ(head_place(load), MemoryPlan::Place::host);
}

TEST(WeightPlacer, KeepsToItsRoomAndLeavesNothingOutWhenThatIsAmple) {
  const Program program = load_fixture("granite-moe").program;
  std::mt19937 random(7);
  const auto size = [&](int64_t most) { return static_cast<int64_t>(random() % most); };
  for (int round = 0; round < 2000; ++round) {
    const Footprint footprint{.matrices = size(1000),
                              .embedding = size(2) * size(300),
                              .head = size(300),
                              .experts = 800 + size(1000),
                              .largest_expert = 1 + size(100),
                              .streaming = size(50)};
    Settings settings{.large_weights = size(4) > 0};
    if (size(4) == 0) settings.expert_cache_bytes = ByteSize{size(2000)};
    const WeightPlacer placer(program, footprint, settings, /*on_gpu=*/size(2) == 0);
    const int64_t room = placer.least_bytes() + size(2) * size(4000);
    const PlacedWeights placed = placer.place(room);
    ASSERT_LE(placed.bytes(), room) << round;
    ASSERT_GE(std::min(placed.matrices, placed.experts), 0) << round;
    ASSERT_TRUE(settings.large_weights ||
                (placed.placement.head_resident && placed.placement.embedding_resident));
    if (settings.expert_cache_bytes) {
      ASSERT_LE(placed.placement.expert_bytes, settings.expert_cache_bytes->bytes) << round;
    }
    if (room >= placer.ample_bytes()) {
      ASSERT_EQ(placed.placement.matrix_bytes, Placement::kAll) << round;
    }
  }
}

TEST(Accountant, KeepsToEveryBudgetFromTheSmallestItNames) {
  for (const char* name : {"llama", "gemma3", "qwen35-moe"}) {
    const Program program = load_fixture(name).program;
    const Capacity capacity{.context = 1 << 20,
                            .may_shrink = true,
                            .shared = true,
                            .tenants = {{"a draft", kMega, 100, /*on_device=*/true}}};
    for (const int multiprocessors : {0, 132}) {
      const Room room{.base = 20 * kMega,
                      .host = kMega * kMega,
                      .gpu = kMega * kMega,
                      .multiprocessors = multiprocessors};
      Settings settings{.threads = 2};
      const Demand demand = demand_of(program, capacity, settings, room, [](std::string_view) {});
      const Accountant::Least least = Accountant(demand, room).least();
      std::optional<ByteSize>& budget = demand.on_gpu ? settings.gpu_memory : settings.memory;
      const int64_t smallest = demand.on_gpu ? least.gpu : least.host;
      budget = ByteSize{smallest - 4 * kMega};
      EXPECT_TRUE(has(error_of([&] { Accountant(demand, room).divide(); }), "memory " + size_flag(smallest)));
      int context = 0;
      for (const int64_t more : {0, 9, 70}) {
        budget = ByteSize{smallest + more * kMega};
        const Division division = Accountant(demand, room).divide();
        EXPECT_LE(demand.on_gpu ? division.gpu_bytes() : division.host_bytes(), budget->bytes) << name;
        EXPECT_GE(division.options.cache_blocks * kBlockPositions, division.context) << name;
        EXPECT_GE(division.context, std::max(context, 512)) << name;
        EXPECT_EQ(division.warnings.size(), division.context < capacity.context ? 1U : 0U) << name;
        context = division.context;
      }
    }
  }
}

TEST(Accountant, CountsThePagesOfAModelWhoseLayersAllHaveWindows) {
  const Program program = load_fixture("phi3").program;
  const Settings settings{.threads = 2};
  const Capacity capacity{.context = 1 << 16, .shared = true};
  Room room{.host = kMega * kMega};
  const Demand demand = demand_of(program, capacity, settings, room, [](std::string_view) {});
  room.host = Accountant(demand, room).least().host;
  EXPECT_LE(Accountant(demand, room).divide().host_bytes(), room.host);
}

TEST(Accountant, WithoutABudgetKeepsToWhatIsFreeAndNeverShortensAStatedContext) {
  const Program program = load_fixture("llama").program;
  const Settings settings{.threads = 2};
  const Room room{.base = 20 * kMega, .host = 60 * kMega};
  Capacity capacity{.context = 1 << 20, .may_shrink = true, .shared = true};
  const Demand demand = demand_of(program, capacity, settings, room, [](std::string_view) {});
  EXPECT_LE(Accountant(demand, room).divide().host_bytes(), room.host);
  capacity.may_shrink = false;
  EXPECT_TRUE(has(error_of([&] { Accountant(demand, room).divide(); }), "only 60M is free"));
}

TEST(MemoryAccount, LendsWhatIsLeftAndGetsItBack) {
  const auto account =
      std::make_shared<MemoryAccount>(MemoryAccount::Terms{.budget = 9 * kMega, .spare = 3 * kMega});
  Allowance first = account->take(2 * kMega, "one");
  EXPECT_EQ(spare_memory(), kMega);
  EXPECT_TRUE(has(error_of([&] { account->take(2 * kMega, "another"); }), "engine.memoryReserve=4M"));
  first.reset();
  EXPECT_EQ(error_of([&] { account->take(3 * kMega, "another"); }), "");
}

TEST(FreeMemory, IsTheLeastThatAnyControlGroupHasLeft) {
  const ScratchFolder root;
  const auto write = [&](const std::string& path, const std::string& text) {
    std::filesystem::create_directories(std::filesystem::path(root.path(path)).parent_path());
    root.write(path, text);
  };
  write("proc/meminfo", "MemTotal: 900 kB\nMemAvailable:   100 kB\n");
  write("proc/self/cgroup", "4:memory:/jobs/one\n0::/slice/two\n");
  write("sys/fs/cgroup/memory/jobs/one/memory.limit_in_bytes", "9223372036854771712\n");
  write("sys/fs/cgroup/slice/two/memory.max", "max\n");
  EXPECT_EQ(available_memory_bytes(root.path()), 102400);
  write("sys/fs/cgroup/memory/jobs/memory.limit_in_bytes", "90000\n");
  write("sys/fs/cgroup/memory/jobs/memory.usage_in_bytes", "50000\n");
  write("sys/fs/cgroup/memory/jobs/memory.stat",
        "active_file 1\ntotal_inactive_file 7000\ntotal_active_file 3000\n");
  EXPECT_EQ(available_memory_bytes(root.path()), 50000);
  write("sys/fs/cgroup/slice/memory.max", "40000\n");
  write("sys/fs/cgroup/slice/memory.current", "30000\n");
  write("sys/fs/cgroup/slice/memory.stat", "inactive_file 500\nactive_file 100\n");
  EXPECT_EQ(available_memory_bytes(root.path()), 10600);
}

TEST(Plan, DescribesOtherMachinesAndRefusesABadProfile) {
  const ScratchFolder folder;
  const auto on = [&](const std::string& hardware) {
    return plan("fixtures/llama", {}, {.hardware = hardware});
  };
  const auto profile = [&](const std::string& rest) {
    return folder.write(
        "profile.json",
        "\xEF\xBB\xBF{\"memory\": \"64G\", \"cores\": 4,\r\n\"int8Gops\": 900, " + rest + "}");
  };
  EXPECT_EQ(on("h100").device, "cuda");
  EXPECT_GT(on("h200").gpu.budget_bytes, on("gh200").gpu.budget_bytes);
  const MemoryPlan slow = on(profile(R"("readGBps": 0.01)"));
  EXPECT_EQ(slow.gpu.most_bytes, 0);
  EXPECT_NEAR(on(profile(R"("readGBps": 0.02)")).decode_speed / slow.decode_speed, 2, 0.05);
  // One of the two layers stays on that slow CPU, which then sets the speed.
  const std::string with_gpu = profile(
      R"("readGBps": 0.01, "gpu": {"memory": "24G", "multiprocessors": 128, "readGBps": 900, "f16Gops": 9000,)"
      R"( "busGBps": 25})");
  const MemoryPlan split =
      plan("fixtures/llama", {.settings = {{"engine.gpuLayers", "1"}}}, {.hardware = with_gpu});
  EXPECT_GT(split.decode_speed, 2 * slow.decode_speed);
  EXPECT_LT(split.decode_speed, 5 * slow.decode_speed);
  EXPECT_TRUE(has(error_of([&] { on(profile(R"("readGBps": 0)")); }), "readGBps"));
  EXPECT_TRUE(has(error_of([&] { on(profile(R"("readGBps": 1, "ram": 2)")); }), "ram"));
  EXPECT_TRUE(has(error_of([&] { on("h1000"); }), "neither a file nor one of"));
}

}  // namespace
}  // namespace isotone
