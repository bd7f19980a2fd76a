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

const FamilyFiles& family_files() {
  static const FamilyFiles kFiles = parse_family_files();
  return kFiles;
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

bool has_tensor(const Checkpoint& checkpoint, const Field& pattern) {
  return std::any_of(checkpoint.tensors.begin(), checkpoint.tensors.end(),
                     [&](const auto& tensor) { return matches(pattern.text(), tensor.first); });
}

// The name of the family that has `type` in a format; empty if none does.
std::string_view family_of_type(const FamilyFiles& files, std::string_view format, std::string_view type) {
  for (const auto& [name, file] : files) {
    for (const Field& candidate : file[format]["type"].items()) {
      if (candidate.text() == type) return name;
    }
  }
  return {};
}

// RDRR keeps Hugging Face's tensor names, but most manifests call the model just "transformer".
Field rdrr_type(const Checkpoint& checkpoint, const FamilyFiles& files) {
  Field stated = checkpoint.metadata["modelType"];
  if (!family_of_type(files, "hugging_face", stated.text()).empty()) return stated;
  for (const Field& rule : files.at("formats/rdrr")["types_by_tensor"].items()) {
    const std::vector<Field> patterns = rule["tensors"].items();
    const auto found = [&](const Field& pattern) { return has_tensor(checkpoint, pattern); };
    if (std::all_of(patterns.begin(), patterns.end(), found)) return rule["type"];
  }
  return stated;
}

// The section of the family files that describes a checkpoint, and the type to look for there.
std::pair<std::string, Field> identify(const Checkpoint& checkpoint, const FamilyFiles& files) {
  using enum Checkpoint::Format;
  if (checkpoint.format == gguf) return {"gguf", checkpoint.metadata["general.architecture"]};
  if (checkpoint.format == s0) return {"s0", files.at("formats/s0")["only_type"]};
  return {"hugging_face",
          checkpoint.format == rdrr ? rdrr_type(checkpoint, files) : checkpoint.metadata["model_type"]};
}

}  // namespace

Field family_file(std::string_view name) { return family_files().at(name); }

Family::Family(const Checkpoint& checkpoint)
    : metadata_(checkpoint.metadata), keys_are_nested_(checkpoint.format != Checkpoint::Format::gguf) {
  if (!metadata_) fail("{}: has no config.json; download the whole model", checkpoint.path);
  const FamilyFiles& files = family_files();
  const auto [format, type] = identify(checkpoint, files);
  type_ = type.text();
  name_ = family_of_type(files, format, type_);
  if (name_.empty()) {
    std::string supported;
    for (const auto& [name, file] : files) {
      for (const Field& candidate : file[format]["type"].items()) {
        supported += fmt::format("{}{}", supported.empty() ? "" : ", ", candidate.text());
      }
    }
    type.reject("that family is not supported; use a model of one of these: " + supported);
  }

  const Field conventions = files.at("formats/" + format);
  if (const Field key = conventions["text_model_key"]) text_metadata_ = metadata_[key.text()];
  multimodal_ = text_metadata_.is_object();
  if (checkpoint.format == Checkpoint::Format::rdrr) {
    sections_ = {files.at(name_)["rdrr"], files.at("formats/rdrr")};
    for (const Field& pattern : conventions["multimodal_ignored"].items()) {
      multimodal_ = multimodal_ || has_tensor(checkpoint, pattern);
    }
  }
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

Field find_in_sections(std::span<const Field> sections, std::string_view table, std::string_view entry) {
  for (const Field& section : sections) {
    if (Field found = section[table][entry]; found.present()) return found;
  }
  return {};
}

Field Family::find(std::string_view table, std::string_view entry) const {
  return find_in_sections(sections_, table, entry);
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
      const std::vector<Field> choices = allowed.items();
      const auto is_value = [&](const Field& choice) { return choice.describe() == value.describe(); };
      if (!value || std::any_of(choices.begin(), choices.end(), is_value)) continue;
      if (allowed.is_text() && allowed.text() == "*") continue;
      if (member.first == "quantization_config") {
        value.reject("quantised safetensors are not supported; use a GGUF, or the original with --quantize");
      }
      value.reject(allowed ? fmt::format("only {} is supported; use another model", choices[0].describe())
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

std::vector<std::string> list_stems(std::span<const Field> sections, std::string_view part, int layer,
                                    StemPlace where) {
  std::vector<std::string> stems;
  for (const Field& pattern : find_in_sections(sections, "tensors", part).items()) {
    const std::string stem = substitute(pattern.text(), std::to_string(layer));
    stems.push_back(stem);
    for (const Field& section : sections) {
      for (const auto& [prefix, replacements] : section["prediction_prefixes"].members()) {
        if (!where.prediction || !pattern.text().starts_with(prefix)) continue;
        for (const Field& replacement : replacements.items())
          stems.push_back(std::string(replacement.text()).append(pattern.text().substr(prefix.size())));
      }
      const Field optional = section["optional_prefix"];
      if (optional && stem.starts_with(optional.text())) stems.push_back(stem.substr(optional.text().size()));
      if (!where.multimodal) continue;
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

std::vector<std::string> Family::tensor_stems(std::string_view part, int layer) const {
  return list_stems(sections_, part, layer,
                    {.multimodal = multimodal_, .prediction = layer == prediction_layer_});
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
