#include "hub/selection.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <map>

#include "base/fail.h"
#include "base/lowercase.h"
#include "formats/model_file.h"

namespace isotone {
namespace {

constexpr auto kSettingsFiles = std::to_array<std::string_view>(
    {"config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json",
     "special_tokens_map.json", "added_tokens.json", "chat_template.jinja", "chat_template.json",
     "modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"});

// For a GGUF repository named without a tag, in order of preference.
constexpr auto kDefaultTags = std::to_array<std::string_view>({"q4_k_m", "q4_k_s", "q4_0", "q5_k_m", "q8_0"});

using Files = std::vector<HubFile>;
// By path, without the extension and the number of the part.
using Models = std::map<std::string, Files>;

bool is_word(std::string_view text) {
  const auto allowed = [](unsigned char c) {
    return (c < 0x80 && std::isalnum(c) != 0) || c == '-' || c == '_' || c == '.';
  };
  return !text.empty() && text[0] != '.' && text[0] != '-' && std::all_of(text.begin(), text.end(), allowed);
}

// The cache's folder joins the two halves with "--".
bool is_name_half(std::string_view text) {
  constexpr size_t kLongest = 96;
  return is_word(text) && text.size() <= kLongest && !text.ends_with('-') &&
         text.find("--") == std::string_view::npos && text.find("..") == std::string_view::npos;
}

struct Part {
  std::string_view model;
  size_t count = 1;
};

// Reads MODEL-00001-of-00003.EXTENSION, or MODEL.EXTENSION.
Part parse_part(std::string_view path) {
  const std::string_view stem = path.substr(0, path.rfind('.'));
  const size_t of = stem.rfind("-of-");
  if (of == std::string_view::npos || of == 0) return {stem};
  const size_t dash = stem.find_last_not_of("0123456789", of - 1);
  size_t count = 0;
  const char* end = stem.data() + stem.size();
  if (dash == std::string_view::npos || dash == of - 1 ||
      std::from_chars(stem.data() + of + 4, end, count).ptr != end) {
    return {stem};
  }
  return {stem.substr(0, dash), count};
}

void check_parts(const HubName& name, const Files& parts) {
  const size_t count = parse_part(parts.front().path).count;
  if (parts.size() < count) {
    fail("{}: {:?} is one of {} parts, but the repository has {}", name.repository, parts.front().path, count,
         parts.size());
  }
}

Models gguf_models(std::span<const HubFile> files) {
  Models models;
  for (const HubFile& file : files) {
    const std::string path = lowercase(file.path);
    const bool is_companion = path.find("mmproj") != std::string::npos || path.ends_with("imatrix.gguf") ||
                              path.starts_with("imatrix");
    if (path.ends_with(".gguf") && !is_companion)
      models[std::string(parse_part(file.path).model)].push_back(file);
  }
  return models;
}

// Q4_K is no word of Q4_K_M, and F16 none of BF16. A tag at the end of a name beats one inside.
Models with_tag(const Models& models, std::string_view tag) {
  Models whole;
  Models at_end;
  Models inside;
  for (const auto& [model, parts] : models) {
    const std::string text = '/' + lowercase(model) + '/';
    for (size_t at = text.find(tag); at != std::string::npos; at = text.find(tag, at + 1)) {
      const size_t end = at + tag.size();
      if (std::string_view("/-._").find(text[at - 1]) == std::string_view::npos) continue;
      if (std::string_view("/-.").find(text[end]) == std::string_view::npos) continue;
      (end + 1 < text.size() ? inside : text[at - 1] == '/' ? whole : at_end)[model] = parts;
    }
  }
  return !whole.empty() ? whole : !at_end.empty() ? at_end : inside;
}

std::string list_of(const Models& models) {
  constexpr size_t kLongest = 1000;
  std::string list;
  for (const auto& model : models) {
    if (list.size() > kLongest) return list + ", ...";
    list += fmt::format("{}{:?}", list.empty() ? "" : ", ", model.first.substr(model.first.rfind('/') + 1));
  }
  return list;
}

Models with_default_tag(const Models& models) {
  for (const std::string_view tag : kDefaultTags) {
    if (Models found = with_tag(models, tag); !found.empty()) return found;
  }
  return models;
}

Selection select_gguf(const HubName& name, const Models& models) {
  if (models.empty()) fail("{}: the repository has no GGUF file; leave out :{}", name.repository, name.tag);
  const std::string tag = lowercase(name.tag);
  const Models found = tag.empty() ? with_default_tag(models)
                                   : with_tag(models, tag.ends_with(".gguf") ? parse_part(tag).model : tag);
  if (found.size() != 1) {
    const std::string problem = tag.empty() ? "there are several GGUF files"
                                            : fmt::format("{} GGUF file matches {}",
                                                          found.empty() ? "no" : "more than one", name.tag);
    fail("{0}: {1}; after {0}: put the end of one of {2}", name.repository, problem,
         list_of(found.empty() ? models : found));
  }
  const Files& parts = found.begin()->second;
  check_parts(name, parts);
  const auto by_path = [](const HubFile& a, const HubFile& b) { return a.path < b.path; };
  return {parts, std::min_element(parts.begin(), parts.end(), by_path)->path};
}

// Some repositories hold the weights twice, the second time for another program.
Files safetensors_files(const HubName& name, std::span<const HubFile> files) {
  Files shards;
  const HubFile* index = nullptr;
  for (const HubFile& file : files) {
    if (file.path == "model.safetensors") return {file};
    if (file.path == "model.safetensors.index.json") index = &file;
    if (file.path.ends_with(".safetensors") && file.path.find('/') == std::string::npos &&
        !file.path.starts_with("consolidated") && !file.path.starts_with("adapter")) {
      shards.push_back(file);
    }
  }
  if (index == nullptr || shards.empty()) return {};
  check_parts(name, shards);
  shards.push_back(*index);
  return shards;
}

bool is_settings_file(const HubFile& file) {
  return std::find(kSettingsFiles.begin(), kSettingsFiles.end(), file.path) != kSettingsFiles.end() ||
         (file.path.starts_with("additional_chat_templates/") && file.path.ends_with(".jinja"));
}

// sentence-transformers keeps each module that follows the model in a numbered folder, such as 2_Dense.
bool is_module_file(const HubFile& file) {
  const size_t digits = file.path.find_first_not_of("0123456789");
  const size_t slash = file.path.find('/');
  if (digits == 0 || slash == std::string::npos || file.path[digits] != '_') return false;
  const std::string_view name = std::string_view(file.path).substr(slash + 1);
  return name == "config.json" || name == "model.safetensors";
}

Selection select_model(const HubName& name, std::span<const HubFile> files, bool weights) {
  const auto has = [&](std::string_view path) {
    return std::any_of(files.begin(), files.end(), [&](const HubFile& file) { return file.path == path; });
  };
  const Models models = gguf_models(files);
  if (!name.tag.empty()) return select_gguf(name, models);
  Selection folder;
  if (weights || !has("tokenizer.json")) {
    if (weights && has("config.json")) folder.files = safetensors_files(name, files);
    if (folder.files.empty() && !models.empty()) return select_gguf(name, models);
    if (folder.files.empty()) {
      fail("{}: the repository has neither {} nor a GGUF file; choose one that has", name.repository,
           weights ? "config.json with safetensors weights" : "tokenizer.json");
    }
  }
  std::copy_if(files.begin(), files.end(), std::back_inserter(folder.files), is_settings_file);
  if (weights) std::copy_if(files.begin(), files.end(), std::back_inserter(folder.files), is_module_file);
  return folder;
}

}  // namespace

std::optional<HubName> HubName::parse(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string_view repository = text.substr(0, colon);
  const std::string_view tag = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  const size_t slash = repository.find('/');
  if (slash == std::string_view::npos || !is_name_half(repository.substr(0, slash)) ||
      !is_name_half(repository.substr(slash + 1)) || (colon != std::string_view::npos && !is_word(tag))) {
    return std::nullopt;
  }
  return HubName{std::string(repository), std::string(tag)};
}

HubName HubName::require(std::string_view text) {
  const std::optional<HubName> name = parse(text);
  if (!name) fail_usage("{:?} is not a hub name; write owner/name or owner/name:Q4_K_M", text);
  return *name;
}

std::vector<std::string> gguf_tags(std::span<const HubFile> files) {
  const Models models = gguf_models(files);
  std::vector<std::string> tags;
  for (const auto& [model, parts] : models) {
    const std::string ending = model.substr(model.find_last_of("/-.") + 1);
    const Models found = is_word(ending) ? with_tag(models, lowercase(ending)) : Models();
    tags.push_back(found.size() == 1 && found.contains(model) ? ending : model.substr(model.rfind('/') + 1));
  }
  return tags;
}

Selection select_files(const HubName& name, std::span<const HubFile> files, bool weights) {
  Selection selection = select_model(name, files, weights);
  for (const HubFile& file : selection.files) {
    if (!is_safe_path(file.path))
      fail("{}: the file name {:?} is not safe to use", name.repository, file.path);
  }
  std::stable_sort(selection.files.begin(), selection.files.end(),
                   [](const HubFile& a, const HubFile& b) { return a.size < b.size; });
  return selection;
}

}  // namespace isotone
