#include "formats/rdrr/manifest.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/lowercase.h"
#include "formats/model_file.h"

namespace isotone {
namespace {

constexpr int64_t kMaxShards = 100'000;
constexpr int64_t kMaxShardBytes = int64_t{1} << 40;

std::string read_name(const Field& field, std::set<std::string>& taken) {
  std::string name(field.text());
  if (!is_safe_path(name)) field.expected("the name of a file inside the model's folder");
  if (!taken.insert(name).second)
    field.reject("another of the model's files has that name; convert it again");
  return name;
}

std::string read_hash(const Field& field) {
  std::string hash = lowercase(field.text().substr(field.text().find(':') + 1));
  if (hash.size() != 64 || hash.find_first_not_of("0123456789abcdef") != std::string::npos) {
    field.expected("a hash of 64 hexadecimal digits");
  }
  return hash;
}

HashAlgorithm read_algorithm(const Field& field) {
  if (field.text() == "sha256") return HashAlgorithm::sha256;
  if (field.text() != "blake3") field.expected("sha256 or blake3");
  return HashAlgorithm::rdrr_blake3;
}

void read_shards(const Field& manifest, std::set<std::string>& taken, RdrrFiles& files) {
  const std::vector<Field> shards = manifest["shards"].items();
  if (!manifest["shards"].is_list() || shards.empty() || std::ssize(shards) > kMaxShards) {
    manifest["shards"].expected(fmt::format("a list of 1 to {} shards", kMaxShards));
  }
  files.shards.resize(shards.size());
  int64_t total = 0;
  for (const Field& shard : shards) {
    RdrrFiles::Shard& entry = files.shards[shard["index"].integer(0, std::ssize(shards) - 1)];
    if (!entry.name.empty()) shard["index"].reject("another shard has that index; convert the model again");
    entry = {.name = read_name(
                 shard["fileName"] && !shard["filename"] ? shard["fileName"] : shard["filename"], taken),
             .size = shard["size"].integer(1, kMaxShardBytes),
             .hash = read_hash(shard["hash"])};
    total += entry.size;
  }
  if (manifest["totalSize"].integer(0, kMaxShards * kMaxShardBytes) != total) {
    manifest["totalSize"].reject(fmt::format("the shards add up to {}; convert the model again", total));
  }
}

}  // namespace

RdrrFiles list_rdrr_files(const Field& manifest) {
  const Field version = manifest["version"];
  if (!version) version.expected("the version of an RDRR manifest");
  if (version.is_text() ? version.text().substr(0, version.text().find('.')) != "1" : version.number() != 1) {
    version.reject("only version 1 of RDRR is supported");
  }
  for (const char* key : {"modelId", "modelType", "quantization"}) {
    if (manifest[key].text().empty()) manifest[key].expected("a name");
  }
  RdrrFiles files{.algorithm = read_algorithm(manifest["hashAlgorithm"]), .tokenizer = "tokenizer.json"};
  std::set<std::string> taken{std::string(kRdrrManifest)};
  if (const Field name = manifest["tokenizer"]["file"]) files.tokenizer = read_name(name, taken);
  taken.insert(files.tokenizer);
  if (const Field name = manifest["tensorsFile"]) files.tensors = read_name(name, taken);
  read_shards(manifest, taken, files);
  return files;
}

}  // namespace isotone
