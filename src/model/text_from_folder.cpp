#include <filesystem>

#include "base/fail.h"
#include "base/saved_text.h"
#include "formats/small_files.h"
#include "model/text_settings.h"

namespace isotone {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxTemplateBytes = 16 << 20;

std::string explain_no_tokenizer(const SmallFiles& files, const std::string& folder) {
  for (const char* other : {"tokenizer.model", "vocab.json", "vocab.txt", "tekken.json"}) {
    if (!files.has(other)) continue;
    return fmt::format(
        "{}: its tokenizer is in {}, but only tokenizer.json can be read; write one with Transformers: "
        "AutoTokenizer.from_pretrained(folder).save_pretrained(folder)",
        folder, other);
  }
  return fmt::format("{}: has no tokenizer.json; give it token ids with --ids", folder);
}

std::string read_template(const SmallFiles& files, const std::string& name) {
  const SmallFiles::Text text = files.text(name);
  if (text.bytes.size() > kMaxTemplateBytes)
    fail("{}: a template may have {} bytes", files.path(name), kMaxTemplateBytes);
  return decode_saved_text(text.bytes, files.path(name));
}

// Templates in files of their own replace all those in JSON.
std::map<std::string, std::string> read_chat_templates(const SmallFiles& files, const Field& settings) {
  std::map<std::string, std::string> templates;
  if (const std::string name = "chat_template.jinja"; files.has(name))
    templates["default"] = read_template(files, name);
  const fs::path additional = "additional_chat_templates";
  for (const std::string& name : files.list(additional, ".jinja")) {
    templates[fs::path(name).stem()] = read_template(files, additional / name);
  }
  if (!templates.empty()) return templates;

  Field listed = settings["chat_template"];
  if (!listed) listed = files.json("chat_template.json")["chat_template"];
  if (listed.is_object()) {
    for (const auto& [name, text] : listed.members()) templates[std::string(name)] = text.text();
  } else if (listed.is_list()) {
    for (const Field& item : listed.items())
      templates[std::string(item["name"].text())] = item["template"].text();
  } else if (listed) {
    templates["default"] = listed.text();
  }
  return templates;
}

// Keeps the tokens already there.
void add_special_tokens(const Field& file, std::map<std::string, std::string>& tokens) {
  for (const auto& [key, value] : file.members()) {
    if (!key.ends_with("_token")) continue;
    const Field content = value.is_object() ? value["content"] : value;
    if (content.is_text()) tokens.emplace(key, content.text());
  }
}

// The tokenizer's own choice of each id comes before the model's.
void read_ids_from_tokenizer(const Tokenizer& tokenizer, LoadedText& text) {
  const auto find = [&](const char* name) -> std::optional<int32_t> {
    const auto token = text.special_tokens.find(name);
    return token == text.special_tokens.end() ? std::nullopt : tokenizer.find(token->second);
  };
  text.add_bos = !tokenizer.prefix_ids().empty();
  text.add_eos = !tokenizer.suffix_ids().empty();
  text.bos_id = text.add_bos ? tokenizer.prefix_ids().front() : find("bos_token");
  text.eos_id = text.add_eos ? tokenizer.suffix_ids().back() : find("eos_token");
  text.pad_id = find("pad_token");
}

void read_ids_from_settings(const Field& settings, int64_t vocabulary, LoadedText& text) {
  if (!text.bos_id) text.bos_id = read_token_id(settings["bos_token_id"], vocabulary);
  if (!text.pad_id) text.pad_id = read_token_id(settings["pad_token_id"], vocabulary);
  for (const Field& item : settings["eos_token_id"].items()) {
    const std::optional<int32_t> id = read_token_id(item, vocabulary);
    if (id) text.stop_ids.push_back(*id);
    if (!text.eos_id) text.eos_id = id;
  }
}

}  // namespace

LoadedText read_hugging_face_text(const Checkpoint& checkpoint, const TokenizerOptions& options) {
  const SmallFiles files(checkpoint);
  const Field settings = files.json("tokenizer_config.json");
  const Field generation = files.json("generation_config.json");
  LoadedText text{.chat_templates = read_chat_templates(files, settings)};
  add_special_tokens(settings, text.special_tokens);
  add_special_tokens(files.json("special_tokens_map.json"), text.special_tokens);

  if (const std::string name = "tokenizer.json"; files.has(name)) {
    const SmallFiles::Text json = files.text(name);
    try_tokenizer([&] { return Tokenizer::from_json(json.bytes, files.path(name), options); }, text);
    if (text.tokenizer) read_ids_from_tokenizer(*text.tokenizer, text);
  } else {
    text.why_no_tokenizer = explain_no_tokenizer(files, checkpoint.path);
  }
  if (const Field add = settings["add_bos_token"]) text.add_bos = add.boolean();
  if (const Field add = settings["add_eos_token"]) text.add_eos = add.boolean();
  const int64_t vocabulary = count_token_ids(text, checkpoint.metadata["vocab_size"]);
  read_ids_from_settings(generation, vocabulary, text);
  read_ids_from_settings(checkpoint.metadata, vocabulary, text);
  text.suppressed_ids = read_token_ids(generation["suppress_tokens"], vocabulary);

  text.sampling = read_sampling({.temperature = generation["temperature"],
                                 .top_k = generation["top_k"],
                                 .top_p = generation["top_p"],
                                 .min_p = generation["min_p"],
                                 .repetition_penalty = generation["repetition_penalty"]});
  if (const Field sample = generation["do_sample"]; sample && !sample.boolean())
    text.sampling["temperature"] = 0;
  return text;
}

}  // namespace isotone
