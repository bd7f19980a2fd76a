// The promise: logits do not depend on threads, chunks, batches or which rows are wanted.
#include "backend/cpu/cpu.h"
#include "backend/programs.h"
#include "backend/targets.h"

namespace isotone::testing {
namespace {

TEST_P(BackendTest, EveryFormatGivesTheSameBitsForAnyThreadsChunkAndBatch) {
  for (const DTypeInfo& type : kDTypes) {
    const auto seed = static_cast<uint32_t>(type.type);
    const Program program = random_decoder(type.type, seed);
    const Tokens tokens = random_tokens(23, seed);
    const Logits plain = run_alone(*compile(program), program, tokens);
    for (const auto& [threads, chunk] : {std::pair(1, 7), std::pair(2, 1), std::pair(5, 512)}) {
      const auto executor = compile(program, {.threads = threads});
      EXPECT_TRUE(same_bits(run_alone(*executor, program, tokens, chunk), plain))
          << type.name << ", chunks of " << chunk;
      const std::vector<Tokens> batch{random_tokens(5, seed + 1), tokens, random_tokens(2, seed + 2)};
      EXPECT_TRUE(same_bits(run_batch(*executor, program, batch, chunk)[1], plain))
          << type.name << " batched, chunks of " << chunk;
    }
  }
}

TEST_P(BackendTest, LongSequencesGiveTheSameBitsAcrossSegments) {
  const Tokens tokens = random_tokens(1100, 1);
  for (const int window : {0, 100}) {
    RandomProgram build(window);
    const ValueId mixed = build.attention(2, {.kv_heads = 1, .head_dim = 16}, window);
    const Program program =
        build.finish(build.add(Matmul{.input = mixed, .weight = build.weight(DType::q4_0, 40, 32)}));
    const Logits plain = run_alone(*compile(program), program, tokens);
    for (const auto& [threads, chunk] : {std::pair(1, 1), std::pair(2, 7), std::pair(5, 300)}) {
      const auto executor = compile(program, {.threads = threads});
      EXPECT_TRUE(same_bits(run_batch(*executor, program, {random_tokens(70, 2), tokens}, chunk)[1], plain))
          << "window " << window << ", chunks of " << chunk;
    }
  }
}

TEST_P(BackendTest, ACopiedBlockContinuesWithTheSameBitsForTheWantedRowsOnly) {
  const Program program = random_decoder(DType::q8_0, 1);
  const Tokens tokens = random_tokens(20, 1);
  const auto executor = compile(program);
  const Logits plain = run_alone(*executor, program, tokens);

  const Tokens original{3};
  const Tokens copy{9};
  const StepSequence start{.rows = 15, .blocks = original};
  executor->run({.tokens = std::span(tokens).first(15), .sequences = {&start, 1}}, {}, nullptr);
  executor->copy_block(3, 9);
  const StepSequence rest{.rows = 5, .first_position = 15, .blocks = copy};
  Logits last(kVocabulary);
  std::vector<KernelTiming> timings;
  executor->run({std::span(tokens).last(5), {&rest, 1}, Tokens{4}}, last, &timings);
  EXPECT_TRUE(same_bits(last, Logits(plain.end() - kVocabulary, plain.end())));
  EXPECT_EQ(timings.size(), executor->kernels().size());
}

uint64_t fingerprint(const Logits& logits) {
  uint64_t hash = 0;
  for (const std::byte byte : std::as_bytes(std::span(logits)))
    hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  return hash;
}

// The fingerprint is the portable set's. It ties the architectures together, which no one process can
// compare.
TEST(CpuKernelSets, AllGiveTheSameBitsOnEveryArchitecture) {
  Logits portable;
  for (const DTypeInfo& type : kDTypes) {
    const Program program = random_decoder(type.type, 5);
    const Tokens tokens = random_tokens(is_quantised(type.type) ? 14 : 70, 5);
    const auto run = [&](const std::string& set) {
      return run_alone(*make_cpu_executor(program, {.kernel_set = set}), program, tokens);
    };
    const Logits expected = run("portable");
    portable.insert(portable.end(), expected.begin(), expected.end());
    for (const std::string& set : usable_cpu_kernel_sets()) {
      const bool has_own_arithmetic = type.type == DType::bf16 ? set == "avx512-bf16" || set == "amx"
                                                               : set == "amx" && type.block_values == 256;
      if (set == "portable" || has_own_arithmetic) continue;
      EXPECT_TRUE(same_bits(run(set), expected)) << set << ", " << type.name;
    }
  }
  EXPECT_EQ(fingerprint(portable), 6338846712273216129U);
}

}  // namespace
}  // namespace isotone::testing
