#include "formats/safetensors.h"

#include <cstring>
#include <filesystem>
#include <limits>
#include <set>

#include "base/fail.h"
#include "formats/json_fields.h"
#include "formats/model_file.h"
#include "formats/tensor_table.h"
#include "system/mapped_file.h"

namespace isotone {
namespace {

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
constexpr size_t kMaxDimensions = 16;

std::optional<DType> find_type(std::string_view name) {
  if (name == "F32") return DType::f32;
  if (name == "F16") return DType::f16;
  if (name == "BF16") return DType::bf16;
  return std::nullopt;
}

TensorEntry read_entry(std::string_view name, const Field& field) {
  const std::string_view type = field["dtype"].text();
  TensorEntry entry{.name = std::string(name), .type_name = printable(type), .type = find_type(type)};
  const std::vector<Field> shape = field["shape"].items();
  if (!field["shape"].is_list() || shape.size() > kMaxDimensions) {
    field["shape"].expected(fmt::format("a list of at most {} sizes", kMaxDimensions));
  }
  for (const Field& size : shape) entry.shape.push_back(size.integer(0, kLargest));
  const std::vector<Field> offsets = field["data_offsets"].items();
  if (offsets.size() != 2) field["data_offsets"].expected("a list of 2");
  entry.offset = offsets[0].integer(0, kLargest);
  entry.bytes = offsets[1].integer(entry.offset, kLargest) - entry.offset;
  return entry;
}

}  // namespace

Tensors read_safetensors(const std::string& path) {
  const auto file = open_model_file(path);
  const std::string_view text = file->text();
  uint64_t header_bytes = 0;
  constexpr size_t kPrefix = sizeof header_bytes;
  if (text.size() <= kPrefix || text[kPrefix] != '{')
    fail("{}: not a safetensors file; download it again", path);
  std::memcpy(&header_bytes, text.data(), kPrefix);
  if (header_bytes > text.size() - kPrefix) {
    fail("{}: the header takes {} bytes but the file has {}; download it again", path, header_bytes,
         text.size());
  }

  const Field header = parse_json_fields(text.substr(kPrefix, header_bytes), path);
  std::vector<TensorEntry> entries;
  int64_t data_bytes = 0;
  for (const auto& [name, field] : header.members()) {
    if (name == "__metadata__") continue;
    const TensorEntry& entry = entries.emplace_back(read_entry(name, field));
    data_bytes = std::max(data_bytes, entry.offset + entry.bytes.value_or(0));
  }
  if (entries.empty()) fail("{}: the file holds no tensors; download it again", path);
  const auto start = static_cast<int64_t>(kPrefix + header_bytes);
  Tensors tensors = map_tensors(std::move(entries), {.start = start}, file);
  if (start + data_bytes != std::ssize(text)) {
    fail("{}: the tensors end at byte {} but the file has {}; download it again", path, start + data_bytes,
         text.size());
  }
  return tensors;
}

Tensors read_sharded_safetensors(const std::string& index_path) {
  const Field map = read_json_fields(index_path)["weight_map"];
  const auto places = map.members();
  if (places.empty()) map.expected("an object that gives each tensor's file");
  std::set<std::string_view> shards;
  for (const auto& [name, shard] : places) {
    const std::string_view file = shard.text();
    if (file.empty() || file.find('/') != std::string_view::npos || printable(file) != file) {
      shard.expected("the plain name of a file in the same folder");
    }
    shards.insert(file);
  }

  Tensors tensors;
  for (const std::string_view shard : shards) {
    const std::string path = std::filesystem::path(index_path).replace_filename(shard);
    if (!file_exists(path)) fail("{}: this shard of the model is missing; download it", path);
    Tensors part = read_safetensors(path);
    tensors.merge(part);
    if (part.empty()) continue;
    const std::string& repeated = part.begin()->first;
    fail("{}: tensor {} is also in {}; download the model again", path, printable(repeated),
         tensors.at(repeated).file);
  }
  for (const auto& [name, shard] : places) {
    if (!tensors.contains(name)) shard.reject("that file has no such tensor; download the model again");
  }
  return tensors;
}

}  // namespace isotone
