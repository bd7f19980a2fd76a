#include "config/schema.h"

namespace isotone {
namespace {

using S = Settings;

// clang-format off
constexpr SettingSpec kSpecs[] = {
    {.key = "engine.device", .member = &S::device,
     .meaning = "Where the model runs; by default the fastest present", .choices = "cpu cuda reference"},
    {.key = "engine.threads", .member = &S::threads,
     .meaning = "Workers; by default the physical cores that the process may use", .least = 1, .most = 1024},
    {.key = "engine.chunk", .member = &S::chunk,
     .meaning = "The most prompt tokens in a step; by default 512 on a CPU and 2,048 on a GPU", .least = 1, .most = 65536},
    {.key = "engine.quantize", .member = &S::quantize,
     .meaning = "Converts weights while loading: `q8_0`, `q4_k_m`, ..., or `f32` for exact work"},

    {.key = "sampling.temperature", .member = &S::temperature,
     .meaning = "Divides the logits", .most = 1000},
    {.key = "sampling.topK", .member = &S::top_k,
     .meaning = "Keeps this many candidates; 0 keeps all"},
    {.key = "sampling.topP", .member = &S::top_p,
     .meaning = "Keeps the best candidates until their probability reaches this", .most = 1},
    {.key = "sampling.minP", .member = &S::min_p,
     .meaning = "Drops candidates less probable than this share of the best", .most = 1},
    {.key = "sampling.repetitionPenalty", .member = &S::repetition_penalty,
     .meaning = "Above 1, makes recent tokens less likely", .least = 0.001, .most = 1000},
    {.key = "sampling.repetitionPenaltyWindow", .member = &S::repetition_penalty_window,
     .meaning = "How many tokens count as recent, the prompt's included"},
    {.key = "sampling.greedyThreshold", .member = &S::greedy_threshold,
     .meaning = "A lower temperature takes the best token", .most = 1000},
    {.key = "sampling.seed", .member = &S::seed,
     .meaning = "Fixes the draws; by default one is chosen and reported", .most = 4294967295.0},
    {.key = "sampling.stop", .member = &S::stop,
     .meaning = "Texts that end a reply, and are left out of it"},
    {.key = "sampling.stopTokenIds", .member = &S::stop_token_ids,
     .meaning = "Tokens that end a reply, besides the model's own"},
    {.key = "sampling.ignoreEos", .member = &S::ignore_eos,
     .meaning = "Goes on past the model's own stop tokens, without banning them"},
    {.key = "batching.maxTokens", .member = &S::max_tokens,
     .meaning = "The most new tokens; by default 256 for a raw prompt, and no limit for a chat reply"},
    {.key = "generation.profile", .member = &S::profile,
     .meaning = "Times every kernel of a reply or a benchmark"},
    {.key = "generation.embeddingMode", .member = &S::embedding_mode,
     .meaning = "How `embed` pools a text's tokens; by default as the model says", .choices = "last mean cls"},

    {.key = "tokenizer.addBosToken", .member = &S::add_bos,
     .meaning = "Starts a prompt with BOS unless it has one; by default as the model or its template says"},
    {.key = "tokenizer.addEosToken", .member = &S::add_eos,
     .meaning = "Ends a raw prompt with EOS; by default as the model says"},
    {.key = "tokenizer.addSpacePrefix", .member = &S::add_space_prefix,
     .meaning = "Puts a space before a text; by default as the model says"},
    {.key = "chatTemplate.enabled", .member = &S::chat_template,
     .meaning = "Treats a prompt as a user's message; by default where the model has a template"},

    {.key = "kvcache.maxSeqLen", .member = &S::context,
     .meaning = "The context, in tokens; by default the model's own", .least = 1, .most = kMaxContext},
    {.key = "kvcache.kvDtype", .member = &S::kv_type,
     .meaning = "How keys and values are stored", .choices = "f16 f32", .unsupported = "q8 q4 tiered basis"},
    {.key = "kvcache.layout", .member = &S::kv_layout,
     .meaning = "`contiguous` is one page as long as the context, so requests take turns",
     .choices = "paged contiguous", .unsupported = "tiered bdpa"},
    {.key = "kvcache.pageSize", .member = &S::page_size,
     .meaning = "Positions in a page of the paged layout", .least = 64, .most = 65536, .multiple_of = 64},

    {.key = "compute.activationDtype", .member = &S::activation_type,
     .meaning = "`f16` allows the device's fast narrow types; `--quantize f32` implies `f32`",
     .choices = "f16 f32"},
    {.key = "kernelPath", .member = &S::kernel_path,
     .meaning = "A kernel set, such as `avx2`; by default the fastest"},
    {.key = "kernelPathPolicy.mode", .member = &S::kernel_path_mode,
     .meaning = "`locked` fails where the device lacks that set", .choices = "locked capability-aware"},
    {.key = "kernelPathPolicy.onIncompatible", .member = &S::on_incompatible,
     .meaning = "With `capability-aware`, `remap` takes the nearest set and says so", .choices = "error remap"},

    {.key = "moe.routing.normalizeWeights", .member = &S::normalise_expert_weights,
     .meaning = "In a model with experts, scales each token's routing weights to sum to 1; by default as the model says"},
    {.key = "modelOverrides", .member = &S::model_overrides,
     .meaning = "Replaces fields of the model's description; see [overrides](overrides.md)"},
    {.key = "pipeline", .member = &S::pipeline,
     .meaning = "Replaces the steps of its layers; see [layer plans](overrides.md#pipeline)"},
    {.key = "executionPatch.set", .member = &S::patch_set,
     .meaning = "Operations whose precision or kernel changes; see [patches](patches.md)"},
    {.key = "executionPatch.remove", .member = &S::patch_remove, .meaning = "Operations to remove"},
    {.key = "executionPatch.add", .member = &S::patch_add, .meaning = "Operations to insert"},

    {.key = "batching.batchSize", .member = &S::batch_size,
     .meaning = "Tokens decoded ahead of the host", .least = 1, .most = 256, .gpu_only = true},
    {.key = "batching.readbackInterval", .member = &S::readback_interval,
     .meaning = "Such batches queued before the host plans again", .least = 1, .most = 256, .gpu_only = true},
    {.key = "batching.stopCheckMode", .member = &S::stop_check_mode,
     .meaning = "With `per-token` the device skips the steps after a stop", .choices = "batch per-token",
     .gpu_only = true},
    {.key = "batching.ringTokens", .member = &S::ring_tokens,
     .meaning = "Multiplies the steps queued; null for no ring, so none ahead", .least = 1, .most = 64, .gpu_only = true},
    {.key = "batching.ringStop", .member = &S::ring_stop,
     .meaning = "The same; the least of the three rings counts", .least = 1, .most = 64, .gpu_only = true},
    {.key = "batching.ringStaging", .member = &S::ring_staging,
     .meaning = "The same", .least = 1, .most = 64, .gpu_only = true},
    {.key = "generation.disableCommandBatching", .member = &S::disable_command_batching,
     .meaning = "Records no graphs", .gpu_only = true},
    {.key = "generation.disableMultiTokenDecode", .member = &S::disable_multi_token_decode,
     .meaning = "Decodes nothing ahead", .gpu_only = true},
    {.key = "compute.keepF32Weights", .member = &S::keep_f32_weights,
     .meaning = "Does not narrow f32 matrices to 16 bits", .gpu_only = true},
    {.key = "largeWeights.preferF16", .member = &S::prefer_f16_tables,
     .meaning = "Narrows an f32 embedding and head to 16 bits", .gpu_only = true},
    {.key = "compute.rangeAwareSelectiveWidening.enabled", .member = &S::widening,
     .meaning = "Rescales a row that f16 cannot hold", .gpu_only = true},
    {.key = "compute.rangeAwareSelectiveWidening.absThreshold", .member = &S::widening_threshold,
     .meaning = "The magnitude above which a row is rescaled", .least = 1, .most = 65504, .gpu_only = true},
};

constexpr std::string_view kInertKeys[] = {
    "compute.deferredRoundingWindowTokens", "compute.largeModelParamThreshold",
    "compute.paramEstimationMultiplier", "compute.rangeAwareSelectiveWidening.includeNonFinite",
    "debugTokens", "diffusion", "emulation", "energy",
    "generation.benchmark", "generation.useSpeculative",
    "kernelPathPolicy.allowSources", "kernelPathPolicy.sourceScope", "allowSources", "kernelPathSource",
    "kvcache.bdpaVocabSize", "kvcache.forceF32Softcap", "kvcache.gpuPagedFallbackMaxSeqLen",
    "kvcache.quantization", "kvcache.tiering", "kvcache.windowSize", "largeWeights.enabled",
    "largeWeights.lmHeadChunkRows", "largeWeights.safetyRatio", "learning", "loading",
    "moe.cache", "moe.routing.activeExpertSelection", "moe.routing.maxTokensPerExpert",
    "moe.routing.maxTokensPerExpertCap", "moe.routing.maxTokensPerExpertHeadroom",
    "moe.routing.maxTokensPerExpertMin", "moe.routing.numExperts", "moe.routing.routerDtype",
    "moe.routing.topK", "prompt", "session", "shared", "speculative", "tokenizer.deferSpecialTokens",
};
// clang-format on

}  // namespace

std::span<const SettingSpec> setting_specs() { return kSpecs; }
std::span<const std::string_view> inert_keys() { return kInertKeys; }

}  // namespace isotone
