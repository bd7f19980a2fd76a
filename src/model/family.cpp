#include "model/family.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "formats/json_fields.h"

namespace isotone {
namespace {

constexpr std::string_view kLocal = "local_";

using FamilyFiles = std::map<std::string_view, Field>;

FamilyFiles parse_family_files() {
  const std::vector<std::pair<std::string_view, std::string_view>> texts{
#include "family_files.inc"
  };
  FamilyFiles files;
  for (const auto& [name, text] : texts) {
    files[name] = parse_json_fields(text, fmt::format("families/{}.json", name));
  }
  return files;
}

std::string substitute(std::string_view pattern, std::string_view replacement) {
  std::string result(pattern);
  if (const size_t at = result.find("{}"); at != std::string::npos) result.replace(at, 2, replacement);
  return result;
}

// A pattern has at most one `*`, which stands for any text.
bool matches(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return name == pattern;
  return name.starts_with(pattern.substr(0, star)) && name.substr(star).ends_with(pattern.substr(star + 1));
}

// Keys that are layer numbers may be padded with zeros.
Field member_for_layer(const Field& object, int layer) {
  for (int digits = 2; digits <= 4; ++digits) {
    if (Field member = object[fmt::format("{:0{}}", layer, digits)]) return member;
  }
  return object[std::to_string(layer)];
}

Field follow_path(Field field, std::string_view path, int layer) {
  for (size_t dot = path.find('.'); dot != std::string_view::npos; dot = path.find('.')) {
    const std::string_view key = path.substr(0, dot);
    field = key == "{}" ? member_for_layer(field, layer) : field[key];
    path.remove_prefix(dot + 1);
  }
  return field[path];
}

}  // namespace

Field family_file(std::string_view name) { return parse_family_files().at(name); }

Family::Family(const Checkpoint& checkpoint)
    : metadata_(checkpoint.metadata), keys_are_nested_(checkpoint.format != Checkpoint::Format::gguf) {
  const bool gguf = checkpoint.format == Checkpoint::Format::gguf;
  const std::string format = gguf ? "gguf" : "hugging_face";
  if (!metadata_) fail("{}: has no config.json; download the whole model", checkpoint.path);
  const Field type = metadata_[gguf ? "general.architecture" : "model_type"];
  type_ = type.text();

  const FamilyFiles files = parse_family_files();
  std::string supported;
  for (const auto& [name, file] : files) {
    for (const Field& candidate : file[format]["type"].items()) {
      if (candidate.text() == type_) name_ = name;
      supported += fmt::format("{}{}", supported.empty() ? "" : ", ", candidate.text());
    }
  }
  if (name_.empty()) type.reject("that family is not supported; use a model of one of these: " + supported);

  const Field conventions = files.at("formats/" + format);
  if (const Field key = conventions["text_model_key"]) text_metadata_ = metadata_[key.text()];
  for (Field file = files.at(name_); file; file = file["base"] ? files.at(file["base"].text()) : Field()) {
    for (const Field& variant : file[format]["variants"].items()) {
      if (applies(variant)) sections_.push_back(variant);
    }
    sections_.push_back(file[format]);
    sections_.push_back(file);
  }
  sections_.push_back(conventions);
}

bool Family::applies(const Field& variant) const {
  const auto conditions = variant["if"].members();
  return std::all_of(conditions.begin(), conditions.end(), [&](const auto& condition) {
    return read_key(condition.first).describe() == condition.second.describe();
  });
}

Field Family::find(std::string_view table, std::string_view entry) const {
  for (const Field& section : sections_) {
    if (Field found = section[table][entry]; found.present()) return found;
  }
  return {};
}

Field Family::read_key(std::string_view key, int layer) const {
  if (!keys_are_nested_) return metadata_[substitute(key, type_)];
  Field outer = follow_path(metadata_, key, layer);
  if (!text_metadata_) return outer;
  Field inner = follow_path(text_metadata_, key, layer);
  return inner.present() || !outer.present() ? inner : outer;
}

void Family::check_supported() const {
  for (const Field& section : sections_) {
    for (const auto& member : section["only"].members()) {
      const Field allowed = find("only", member.first);
      const Field value = read_key(member.first);
      if (!value || value.describe() == allowed.describe()) continue;
      if (allowed.is_text() && allowed.text() == "*") continue;
      if (member.first == "quantization_config") {
        value.reject("quantised safetensors are not supported; use a GGUF, or the original with --quantize");
      }
      value.reject(allowed ? fmt::format("only {} is supported; use another model", allowed.describe())
                           : "that setting is not supported; use a model without it");
    }
  }
}

Field Family::setting(std::string_view name, int layer) const {
  if (const auto found = overrides_.find(name); found != overrides_.end()) {
    used_overrides_.insert(found->first);
    return found->second;
  }
  // An unset result still names the key where the value belongs, for the error if it is needed.
  Field unset = metadata_[fmt::format("the setting for {}", name)];
  bool cleared = false;
  for (const Field& key : find("keys", name).items()) {
    Field value = read_key(key.text(), layer);
    if (value) return value;
    const size_t dot = keys_are_nested_ ? key.text().rfind('.') : std::string_view::npos;
    if (!cleared && (dot == std::string_view::npos || read_key(key.text().substr(0, dot)))) unset = value;
    cleared = cleared || value.present();
  }
  const Field fallback = find("defaults", name);
  return fallback && !cleared ? fallback : unset;
}

std::string_view Family::translate(std::string_view name, const Field& value) const {
  if (is_overridden(name)) return value.text();
  if (name.starts_with(kLocal)) name.remove_prefix(kLocal.size());
  std::string supported;
  for (const auto& [theirs, ours] : find("names", name).members()) {
    if (theirs == value.text()) return ours.text();
    supported += fmt::format("{}{}", supported.empty() ? "" : ", ", theirs);
  }
  value.reject(fmt::format("only these are supported: {}; use another model", supported));
}

std::vector<std::string> Family::tensor_stems(std::string_view part, int layer) const {
  std::vector<std::string> stems;
  for (const Field& pattern : find("tensors", part).items()) {
    const std::string stem = substitute(pattern.text(), std::to_string(layer));
    stems.push_back(stem);
    for (const Field& section : sections_) {
      const Field optional = section["optional_prefix"];
      if (optional && stem.starts_with(optional.text())) stems.push_back(stem.substr(optional.text().size()));
      if (!is_multimodal()) continue;
      for (const auto& [prefix, replacements] : section["multimodal_prefixes"].members()) {
        if (!stem.starts_with(prefix)) continue;
        for (const Field& replacement : replacements.items()) {
          stems.push_back(std::string(replacement.text()) + stem.substr(prefix.size()));
        }
      }
    }
  }
  return stems;
}

bool Family::is_transposed(std::string_view part) const {
  return std::any_of(sections_.begin(), sections_.end(), [&](const Field& section) {
    const std::vector<Field> parts = section["transposed"].items();
    return std::any_of(parts.begin(), parts.end(), [&](const Field& entry) { return entry.text() == part; });
  });
}

bool Family::ignores(std::string_view tensor_name) const {
  return std::any_of(sections_.begin(), sections_.end(), [&](const Field& section) {
    std::vector<Field> patterns = section["ignored"].items();
    if (is_multimodal()) {
      for (const Field& pattern : section["multimodal_ignored"].items()) patterns.push_back(pattern);
    }
    return std::any_of(patterns.begin(), patterns.end(),
                       [&](const Field& pattern) { return matches(pattern.text(), tensor_name); });
  });
}

std::string LayerSettings::resolve(std::string_view name) const {
  std::string local = fmt::format("{}{}", kLocal, name);
  return type == LayerType::sliding_attention && family.setting(local, index) ? local : std::string(name);
}

Field LayerSettings::setting(std::string_view name) const {
  const Field value = family.setting(resolve(name), index);
  return value.is_array() ? value.item(index) : value;
}

}  // namespace isotone
