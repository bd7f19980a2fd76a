#include "hub/listing.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/json.h"

namespace isotone {
namespace {

constexpr int kTreeFormatVersion = 1;

[[noreturn]] void not_a_hub(std::string_view source) {
  fail("{}: the answer is not what a Hugging Face hub gives; check HF_ENDPOINT and any proxy", source);
}

template <class Read>
auto read_answer(std::string_view json, std::string_view source, const Read& read) {
  try {
    return read(parse_json(json, source));
  } catch (const Json::exception&) {
    not_a_hub(source);
  } catch (const Error&) {
    not_a_hub(source);
  }
}

std::string optional_text(const Json& object, const char* key) {
  const auto member = object.find(key);
  return member == object.end() || member->is_null() ? "" : member->get<std::string>();
}

int64_t read_size(const Json& entry) {
  const Json& size = entry.at("size");
  if (!size.is_number_integer() || size.get<int64_t>() < 0) fail("a file's size must be a count of bytes");
  return size.get<int64_t>();
}

}  // namespace

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string parse_commit(std::string_view json, std::string_view source) {
  std::string commit =
      read_answer(json, source, [](const Json& model) { return optional_text(model, "sha"); });
  if (!is_hex(commit, 40)) not_a_hub(source);
  return commit;
}

std::vector<HubFile> parse_tree_page(std::string_view json, std::string_view source) {
  return read_answer(json, source, [](const Json& page) {
    std::vector<HubFile> files;
    for (const Json& entry : page.get_ref<const Json::array_t&>()) {
      if (optional_text(entry, "type") != "file") continue;
      files.push_back({.path = entry.at("path").get<std::string>(),
                       .size = read_size(entry),
                       .blob_id = entry.at("oid").get<std::string>(),
                       .sha256 = entry.contains("lfs") ? optional_text(entry.at("lfs"), "oid") : "",
                       .xet_hash = optional_text(entry, "xetHash")});
    }
    return files;
  });
}

std::string format_cached_tree(const std::vector<HubFile>& files) {
  Json entries = Json::object();
  for (const HubFile& file : files) {
    Json& entry = entries[file.path];
    entry["size"] = file.size;
    entry["blob_id"] = file.blob_id;
    if (!file.sha256.empty()) {
      entry["lfs_sha256"] = file.sha256;
      entry["lfs_size"] = file.size;
    }
    if (!file.xet_hash.empty()) entry["xet_hash"] = file.xet_hash;
  }
  return Json{{"format_version", kTreeFormatVersion}, {"files", std::move(entries)}}.dump(1);
}

std::vector<HubFile> parse_cached_tree(std::string_view json) {
  try {
    return read_answer(json, "", [](const Json& tree) {
      std::vector<HubFile> files;
      if (tree.at("format_version") != kTreeFormatVersion) return files;
      for (const auto& [path, entry] : tree.at("files").get_ref<const Json::object_t&>()) {
        files.push_back({.path = path, .size = read_size(entry)});
      }
      return files;
    });
  } catch (const Error&) {
    return {};
  }
}

}  // namespace isotone
