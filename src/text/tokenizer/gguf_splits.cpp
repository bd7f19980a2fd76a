#include "text/tokenizer/gguf_splits.h"

#include <algorithm>

#include "text/tokenizer/pre_tokenizer.h"

namespace isotone {
namespace {

constexpr std::string_view kWordsAndThreeDigits =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view kWordsAndOneDigit =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view kMarkedWordsAndOneDigit =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view kCasedWordsAndOneDigit =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view kCasedWordsAndThreeDigits =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view kWordsAndSymbols =
    R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)"
    R"(| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr auto kSplits = std::to_array<GgufSplit>({
    {"default", {R"([\p{P}$+<=>^~|]+)", kByteLevelWords, R"(\p{N}+)", "[0-9]{3}"}},
    {"gpt-2 phi-2 mpt olmo jais exaone4 roberta-bpe modern-bert granite-docling", {kByteLevelWords}},
    {"smollm starcoder refact command-r codeshell exaone minerva-7b", {R"(\p{N})", kByteLevelWords}},
    {"llama3 llama-v3 llama-bpe falcon3 falcon-h1 lfm2 glm4", {kWordsAndThreeDigits}, true},
    {"dbrx smaug-bpe chatglm-bpe", {kWordsAndThreeDigits}},
    {"qwen2 deepseek-r1-qwen stablelm2 hunyuan megrez", {kWordsAndOneDigit}},
    {"qwen35", {kMarkedWordsAndOneDigit}},
    {"tekken pixtral", {kCasedWordsAndOneDigit}, true},
    {"gpt-4o llama4", {kCasedWordsAndThreeDigits}},
    {"falcon", {R"([\p{P}$+<=>^~|`]+)", kByteLevelWords, "[0-9]{3}"}},
    {"deepseek-coder",
     {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", R"([\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}]+)", R"(\p{N})"}},
    {"deepseek-v3", {R"(\p{N}{1,3})", R"([\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+)", kWordsAndSymbols}},
});

}  // namespace

std::span<const GgufSplit> gguf_splits() { return kSplits; }

const GgufSplit* find_gguf_split(std::string_view name) {
  for (const GgufSplit& split : kSplits) {
    for (std::string_view names = split.names; !names.empty();) {
      const std::string_view first = names.substr(0, names.find(' '));
      if (first == name) return &split;
      names.remove_prefix(std::min(first.size() + 1, names.size()));
    }
  }
  return nullptr;
}

}  // namespace isotone
