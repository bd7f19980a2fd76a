// Weights that the card cannot hold: whatever the placement, the bits are those of the resident run.
#include "fixtures/scratch_model.h"
// That header names GoogleTest's namespace, which the next ones hide.

#include "backend/programs.h"
#include "cuda/gpu_test.h"
#include "fixtures/fixtures.h"
#include "isotone/model.h"
#include "program/expert_control.h"

namespace isotone::testing {
namespace {

using ::testing::HasSubstr;

// Nothing resident; some of each; and the same with all or part of the rest left in the file.
std::vector<Placement> placements_of(const Footprint& footprint) {
  const Placement none{.matrix_bytes = 0,
                       .embedding_resident = false,
                       .head_resident = false,
                       .head_chunk_rows = 1,
                       .expert_bytes = 0};
  const Placement some{.matrix_bytes = footprint.matrices / 2,
                       .embedding_resident = false,
                       .expert_bytes = 5 * footprint.largest_expert};
  std::vector<Placement> placements{none, some, none, some};
  placements[2].host_bytes = 0;
  placements[2].direct_reads = true;
  placements[3].host_bytes = (footprint.matrices + footprint.experts) / 3;
  placements[3].expert_policy = ExpertPolicy::lru;
  return placements;
}

void expect_resident_bits(const Program& program, ExecutorOptions options, const Tokens& tokens) {
  options.window_blocks = 64;
  const Logits expected = run_alone(*make_cuda_executor(program, options), program, tokens);
  int index = 0;
  for (const Placement& placement : placements_of(cuda_footprint(program, options))) {
    options.placement = placement;
    const auto executor = make_cuda_executor(program, options);
    for (const int chunk : {512, 1, 7}) {
      const size_t length = chunk == 512 ? tokens.size() : 4 * chunk;
      const Logits found = run_alone(*executor, program, {tokens.begin(), tokens.begin() + length}, chunk);
      EXPECT_TRUE(same_bits(found, {expected.begin(), expected.begin() + std::ssize(found)}))
          << "placement " << index << ", chunks of " << chunk;
    }
    ++index;
  }
}

TEST_P(GpuTest, NoPlacementChangesAFixturesBits) {
  for (const char* name : {"llama", "qwen3-gguf", "gpt2", "gemma4-moe", "gpt-oss", "qwen35-moe-gguf"}) {
    for (const std::string quantize : {"", "f32"}) {
      SCOPED_TRACE(name + (" " + quantize));
      expect_resident_bits(load_fixture(name, quantize).program,
                           {.f32_activations = !quantize.empty(), .kernel_set = GetParam()},
                           fixture_prompt());
    }
  }
}

// The head has several chunks, the last of them ragged, and columns enough for several segments.
TEST_P(GpuTest, ATiedTableOfAnyFormatIsGatheredAndChunkedWithTheSameBits) {
  constexpr int kRows = 301;
  constexpr int kWidth = 1024;
  for (const DTypeInfo& type : kDTypes) {
    SCOPED_TRACE(type.name);
    RandomProgram build(1);
    const WeightId table =
        build.program().add_weight("table", Role::embedding, build.matrix(type.type, kRows, kWidth, 0.1F));
    const ValueId state = build.add(SelectOutputs{.input = build.add(Embed{.table = table})});
    const ValueId logits = build.add(Matmul{.input = state, .weight = table, .bias = build.vector(kRows, 0)});
    expect_resident_bits(build.finish(logits), {.kernel_set = GetParam()}, random_tokens(200, 1));
  }
}

TEST_P(GpuTest, AnEmbeddingInPinnedMemoryStillRunsAhead) {
  const Program program = load_fixture("qwen3", "").program;
  EXPECT_EQ(compile(program, {}, {.placement = {.embedding_resident = false}})->steps_ahead(), 4);
  EXPECT_EQ(
      compile(program, {}, {.placement = {.embedding_resident = false, .host_bytes = 0}})->steps_ahead(), 1);
}

TEST_P(GpuTest, TheExpertCacheLoadsEachExpertOnceAStepAndObeysItsControl) {
  const Program program = load_fixture("olmoe", "").program;
  const Tokens tokens = fixture_prompt();
  const Logits expected = run_alone(*compile(program), program, tokens);
  const int64_t expert = cuda_footprint(program, {}).largest_expert;
  for (const int64_t host_bytes : {Placement::kAll, int64_t{0}}) {
    const auto executor =
        compile(program, {}, {.placement = {.expert_bytes = 6 * expert, .host_bytes = host_bytes}});
    ExpertControl& cache = *executor->expert_cache();
    const auto runs_alike = [&] { return same_bits(run_alone(*executor, program, tokens), expected); };
    EXPECT_TRUE(runs_alike());
    int64_t chosen = 0;
    for (const std::vector<int64_t>& layer : executor->expert_counts())
      chosen += std::ssize(layer) - std::count(layer.begin(), layer.end(), 0);
    EXPECT_EQ(cache.stats().misses, chosen);
    EXPECT_EQ(cache.stats().used_bytes, 6 * expert);

    const std::vector<ExpertKey> pinned{{0, 1}, {1, 2}};
    cache.pin(pinned);
    cache.prefetch(std::vector<ExpertKey>{{0, 3}, {1, 0}});
    ASSERT_TRUE(cache.look_up({1, 0}));
    EXPECT_TRUE(runs_alike());
    const int64_t before = executor->statistics().memory_bytes;
    cache.resize(3 * expert);
    EXPECT_LE(executor->statistics().memory_bytes, before - 3 * expert);
    EXPECT_TRUE(runs_alike());
    cache.release({1, 0});
    cache.clear();
    EXPECT_EQ(cache.residents(), pinned);
    cache.resize(6 * expert);
    EXPECT_TRUE(runs_alike());
    EXPECT_EQ(cache.stats().leased, 0);
  }
}

TEST_P(GpuTest, AFailedReadFailsTheStepAndLeavesTheExecutorUsable) {
  for (const Placement& placement :
       {Placement{.expert_bytes = 1 << 20, .host_bytes = 0}, Placement{.matrix_bytes = 0, .host_bytes = 0},
        Placement{.embedding_resident = false, .host_bytes = 0}}) {
    const ScratchModel folder("qwen3-moe");
    const std::string bytes = folder.read("model.safetensors");
    const Program program = load_model(*open_model(folder.path()), {}).program;
    const Logits expected = run_alone(*compile(program), program, fixture_prompt());
    const auto executor = compile(program, {}, {.placement = placement});
    std::filesystem::resize_file(folder.path("model.safetensors"), 0);
    EXPECT_THAT(error_of([&] { run_alone(*executor, program, fixture_prompt()); }),
                HasSubstr("model.safetensors"));
    std::ofstream(folder.path("model.safetensors"), std::ios::binary) << bytes;
    EXPECT_TRUE(same_bits(run_alone(*executor, program, fixture_prompt()), expected));
  }
}

TEST_P(GpuTest, TheFootprintIsEnoughAndALimitBelowItHolds) {
  const GpuMemory gpu = query_gpu_memory();
  for (const char* name : {"llama", "gemma4-moe", "qwen35-moe"}) {
    const Program program = load_fixture(name, "").program;
    GpuOptions gpu_options{.max_outputs = 512};
    const Footprint footprint = cuda_footprint(program, {}, gpu_options, gpu.multiprocessors);
    gpu_options.memory_limit = footprint.fixed + footprint.matrices + footprint.embedding + footprint.head +
                               footprint.experts +
                               cuda_pool_bytes(cuda_part_bytes(program, {}, CachePart::block), 64) +
                               cuda_pool_bytes(cuda_part_bytes(program, {}, CachePart::state), 1);
    const auto run = [&] { run_alone(*compile(program, gpu_options), program, random_tokens(512, 1)); };
    EXPECT_EQ(error_of(run), "") << name;
    gpu_options.memory_limit -= 48 << 20;
    EXPECT_THAT(error_of(run), HasSubstr("--gpu-memory leaves")) << name;
  }
}

TEST_P(GpuTest, LayersSplitWithTheCpuAreCloseToEitherAndKeepTheirOwnBits) {
  const Tokens prompt = fixture_prompt();
  for (const char* name : {"llama", "gpt-oss", "qwen35"}) {
    const auto load = [&](const std::string& quantize, const std::string& chunk) {
      return Model(fixture_path(name), {.settings = {{"kernelPath", GetParam()},
                                                     {"engine.gpuLayers", "1"},
                                                     {"engine.quantize", quantize},
                                                     {"kvcache.kvDtype", quantize == "f32" ? "f32" : "f16"},
                                                     {"engine.chunk", chunk}}});
    };
    EXPECT_LT(largest_difference(load("f32", "512").logits(prompt), expected_logits(name)), 1e-3) << name;
    const Model model = load("f16", "7");
    EXPECT_THAT(model.info().kernel_set, ::testing::EndsWith("+" + GetParam()));
    model.logits(std::span(prompt).first(70));
    EXPECT_EQ(model.logits(prompt, 75), load("f16", "512").logits(prompt, 75)) << name;
  }
}

}  // namespace
}  // namespace isotone::testing
