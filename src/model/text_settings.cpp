#include "model/text_settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "isotone/error.h"

namespace isotone {
namespace {

constexpr int64_t kLargestId = std::numeric_limits<int32_t>::max();

// Many fine-tuned models end a turn with one of these, yet keep their base model's stop token.
constexpr auto kEndOfTurnTokens = std::to_array<std::string_view>(
    {"<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|endoftext|>", "<end_of_turn>", "<turn|>",
     "<eos>", "<|return|>", "<|call|>"});

void complete_from_tokenizer(const Tokenizer& tokenizer, LoadedText& text) {
  for (const std::string_view token : kEndOfTurnTokens) {
    const std::optional<int32_t> id = tokenizer.find(token);
    if (id && tokenizer.is_special(*id)) text.stop_ids.push_back(*id);
  }
  // Where a turn ends with <|return|>, <|end|> ends only one of its messages, such as the reasoning.
  if (const auto id = tokenizer.find("<|end|>"); id && !tokenizer.find("<|return|>"))
    text.stop_ids.push_back(*id);
  // The model writes this to wait for a tool. GGUF does not mark it as special.
  if (const auto id = tokenizer.find("<|tool_response>")) text.stop_ids.push_back(*id);
  // The pad token is never sampled, so a word must not be taken for it.
  if (text.pad_id && !tokenizer.is_special(*text.pad_id)) text.pad_id.reset();
  if (text.bos_id) text.special_tokens.emplace("bos_token", tokenizer.bytes(*text.bos_id));
  if (text.eos_id) text.special_tokens.emplace("eos_token", tokenizer.bytes(*text.eos_id));
  if (text.pad_id) text.special_tokens.emplace("pad_token", tokenizer.bytes(*text.pad_id));
}

LoadedText read_text(const Checkpoint& checkpoint, const TokenizerOptions& options) {
  if (checkpoint.format == Checkpoint::Format::gguf) return read_gguf_text(checkpoint, options);
  if (checkpoint.format == Checkpoint::Format::rdrr) return read_rdrr_text(checkpoint, options);
  if (checkpoint.format == Checkpoint::Format::s0) return read_s0_text(checkpoint, options);
  return read_hugging_face_text(checkpoint, options);
}

}  // namespace

void try_tokenizer(const std::function<Tokenizer()>& read, LoadedText& text) {
  try {
    text.tokenizer = read();
  } catch (const Error& error) {
    text.why_no_tokenizer = error.what();
    text.tokenizer_failed = true;
  }
}

std::optional<int32_t> read_token_id(const Field& field, int64_t vocabulary) {
  if (!field) return std::nullopt;
  const int64_t id = field.integer(-kLargestId, std::numeric_limits<uint32_t>::max());
  if (id < 0 || id >= vocabulary) return std::nullopt;
  return static_cast<int32_t>(id);
}

std::vector<int32_t> read_token_ids(const Field& list, int64_t vocabulary) {
  std::vector<double> numbers;
  if (list.is_list()) {
    for (const Field& item : list.items()) numbers.push_back(item.number());
  } else {
    numbers.assign(list.numbers().begin(), list.numbers().end());
  }
  std::vector<int32_t> ids;
  for (const double number : numbers) {
    if (number >= 0 && number < static_cast<double>(vocabulary)) ids.push_back(static_cast<int32_t>(number));
  }
  std::sort(ids.begin(), ids.end());
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

int64_t count_token_ids(const LoadedText& text, const Field& stated) {
  if (text.tokenizer) return text.tokenizer->size();
  return stated ? stated.integer(0, kLargestId) : kLargestId;
}

std::map<std::string, double> read_sampling(const SamplingFields& fields) {
  std::map<std::string, double> sampling;
  const auto read = [&](const char* key, const Field& field, double lowest, double highest) {
    if (!field) return;
    // Six decimals undo GGUF's rounding of 0.95 to f32.
    const double value = std::round(field.number() * 1e6) / 1e6;
    if (value < lowest || value > highest)
      field.expected(fmt::format("a number from {} to {}", lowest, highest));
    sampling[key] = value;
  };
  read("temperature", fields.temperature, 0, 100);
  read("topP", fields.top_p, 0, 1);
  read("minP", fields.min_p, 0, 1);
  read("repetitionPenalty", fields.repetition_penalty, 0.01, 100);
  // For both, -1 means no limit.
  if (fields.top_k)
    sampling["topK"] = static_cast<double>(std::max<int64_t>(fields.top_k.integer(-1, kLargestId), 0));
  if (fields.repetition_window) {
    const int64_t window = fields.repetition_window.integer(-1, kLargestId);
    sampling["repetitionPenaltyWindow"] = static_cast<double>(window < 0 ? kLargestId : window);
  }
  return sampling;
}

LoadedText load_text(const Checkpoint& checkpoint, const TokenizerOptions& options) {
  LoadedText text = read_text(checkpoint, options);
  if (text.tokenizer) complete_from_tokenizer(*text.tokenizer, text);
  if (text.eos_id) text.stop_ids.push_back(*text.eos_id);
  std::sort(text.stop_ids.begin(), text.stop_ids.end());
  text.stop_ids.erase(std::unique(text.stop_ids.begin(), text.stop_ids.end()), text.stop_ids.end());
  text.add_bos = text.add_bos && text.bos_id;
  text.add_eos = text.add_eos && text.eos_id;
  return text;
}

}  // namespace isotone
