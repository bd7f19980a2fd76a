#include <fmt/format.h>

#include <filesystem>

#include "formats/model_file.h"
#include "formats/rdrr/manifest.h"
#include "isotone/error.h"
#include "model/chat_formats.h"
#include "model/text_settings.h"
#include "system/mapped_file.h"

namespace isotone {
namespace {

// A manifest need not name these tokens, and tokenizer.json has no place for that.
void read_rdrr_ids(const Tokenizer& tokenizer, LoadedText& text) {
  const auto find = [&](std::initializer_list<std::string_view> spellings) -> std::optional<int32_t> {
    for (const std::string_view spelling : spellings) {
      if (const auto id = tokenizer.find(spelling); id && tokenizer.is_special(*id)) return id;
    }
    return std::nullopt;
  };
  const std::span<const int32_t> prefix = tokenizer.prefix_ids();
  text.bos_id =
      prefix.empty() ? find({"<bos>", "<s>", "<|begin_of_text|>", "<|startoftext|>"}) : prefix.front();
  text.add_bos = !prefix.empty() || find({"<bos>"});
  text.add_eos = !tokenizer.suffix_ids().empty();
  if (text.add_eos) text.eos_id = tokenizer.suffix_ids().back();
  text.pad_id = find({"<pad>"});
}

// An unknown type leaves raw prompts working.
void read_chat_template(const Field& chat, LoadedText& text) {
  if (!chat["type"] || (chat["enabled"] && !chat["enabled"].boolean())) return;
  try {
    text.chat_templates["default"] = built_in_chat_template(chat["type"]);
  } catch (const Error& error) {
    text.warnings.emplace_back(error.what());
  }
}

}  // namespace

LoadedText read_rdrr_text(const Checkpoint& checkpoint, const TokenizerOptions& options) {
  const Field& manifest = checkpoint.metadata;
  LoadedText text;
  const std::string path = std::filesystem::path(checkpoint.path) / list_rdrr_files(manifest).tokenizer;
  if (file_exists(path)) {
    try_tokenizer([&] { return Tokenizer::from_json(open_model_file(path)->text(), path, options); }, text);
    if (text.tokenizer) read_rdrr_ids(*text.tokenizer, text);
  } else {
    text.why_no_tokenizer =
        fmt::format("{}: the tokenizer is missing; give the model token ids with --ids", path);
  }

  const Field settings = manifest["tokenizer"];
  const int64_t vocabulary = count_token_ids(text, manifest["architecture"]["vocabSize"]);
  if (const auto id = read_token_id(settings["bosTokenId"], vocabulary)) text.bos_id = id;
  if (const auto id = read_token_id(settings["eosTokenId"], vocabulary)) text.eos_id = id;
  if (const auto id = read_token_id(settings["padTokenId"], vocabulary)) text.pad_id = id;
  if (const Field add = settings["addBosToken"]) text.add_bos = add.boolean();
  if (const Field add = settings["addEosToken"]) text.add_eos = add.boolean();
  for (const Field& item : manifest["eos_token_id"].items()) {
    const std::optional<int32_t> id = read_token_id(item, vocabulary);
    if (id) text.stop_ids.push_back(*id);
    if (!text.eos_id) text.eos_id = id;
  }
  read_chat_template(manifest["inference"]["chatTemplate"], text);
  return text;
}

}  // namespace isotone
