#include "formats/rdrr/rdrr.h"

#include <algorithm>
#include <filesystem>
#include <tuple>
#include <utility>

#include "base/fail.h"
#include "base/thread_pool.h"
#include "formats/json_fields.h"
#include "formats/model_file.h"
#include "formats/rdrr/manifest.h"
#include "formats/rdrr/tensor_data.h"
#include "formats/tensor_table.h"
#include "system/mapped_file.h"
#include "system/resources.h"

namespace isotone {
namespace {

namespace fs = std::filesystem;

using Shards = std::vector<std::shared_ptr<const MappedFile>>;

constexpr int64_t kMaxValues = int64_t{1} << 44;  // in a tensor; no size derived from it overflows
constexpr size_t kMaxDimensions = 8;

constexpr auto kTypes = std::to_array<std::pair<std::string_view, DType>>({{"F32", DType::f32},
                                                                           {"F16", DType::f16},
                                                                           {"BF16", DType::bf16},
                                                                           {"Q8_0", DType::q8_0},
                                                                           {"Q6_K", DType::q6_k},
                                                                           {"Q4_K_M", DType::q4_k},
                                                                           {"Q4_K", DType::q4_k}});

std::optional<DType> find_type(std::string_view name) {
  for (const auto& [spelling, type] : kTypes) {
    if (spelling == name) return type;
  }
  return std::nullopt;
}

Shards open_shards(const fs::path& folder, const RdrrFiles& files) {
  Shards shards;
  for (const RdrrFiles::Shard& shard : files.shards) {
    const auto& file = shards.emplace_back(open_model_file(folder / shard.name));
    if (std::ssize(file->bytes()) != shard.size) {
      fail("{}: the shard has {} bytes but the manifest says {}; download it again", file->path(),
           file->bytes().size(), shard.size);
    }
  }
  return shards;
}

void check_hashes(const Shards& shards, const RdrrFiles& files) {
  const auto count = static_cast<int>(shards.size());
  std::vector<std::string> hashes(count);
  ThreadPool(std::min(count, usable_physical_cores())).run(count, [&](int index, int /*worker*/) {
    Digest digest(files.algorithm);
    digest.add(*shards[index]);
    hashes[index] = digest.finish();
  });
  for (int index = 0; index < count; ++index) {
    if (hashes[index] == files.shards[index].hash) continue;
    fail("{}: the shard does not match its {} hash in the manifest; delete it and download it again",
         shards[index]->path(), files.algorithm == HashAlgorithm::sha256 ? "sha256" : "blake3");
  }
}

FileBytes read_span(const Field& span, const Shards& shards) {
  const Field index = span["shardIndex"] ? span["shardIndex"] : span["shard"];
  const auto& shard = shards[index.integer(0, std::ssize(shards) - 1)];
  const int64_t offset = span["offset"].integer(0, std::ssize(shard->bytes()));
  const int64_t size = span["size"].integer(0, kMaxValues);
  if (offset + size > std::ssize(shard->bytes())) {
    span["size"].reject(
        fmt::format("from offset {} that passes the end of its shard of {} bytes; convert the model again",
                    offset, shard->bytes().size()));
  }
  return {shard->bytes().subspan(offset, size), shard};
}

std::vector<FileBytes> read_spans(const Field& entry, const Shards& shards) {
  std::vector<FileBytes> spans;
  int64_t total = 0;
  for (const Field& span : (entry["spans"].items().empty() ? entry : entry["spans"]).items()) {
    total += std::ssize(spans.emplace_back(read_span(span, shards)).bytes);
  }
  if (entry["size"].integer(0, kMaxValues) != total) {
    entry["size"].reject(fmt::format("its spans add up to {}; convert the model again", total));
  }
  return spans;
}

std::vector<int64_t> read_shape(const Field& field) {
  const std::vector<Field> sizes = field.items();
  if (!field.is_list() || sizes.size() > kMaxDimensions) {
    field.expected(fmt::format("a list of at most {} sizes", kMaxDimensions));
  }
  std::vector<int64_t> shape;
  int64_t values = 1;
  for (const Field& size : sizes) values *= shape.emplace_back(size.integer(1, kMaxValues / values));
  return shape;
}

RdrrLayout read_layout(const Field& field) {
  if (field.text() == "row") return RdrrLayout::row;
  if (field.text() == "col" || field.text() == "column") return RdrrLayout::column;
  if (field.text() != "flat") field.expected("row, col or flat");
  return RdrrLayout::flat;
}

RdrrStorage read_storage(const Field& entry, const Field& manifest, DType type,
                         const std::vector<int64_t>& shape) {
  RdrrStorage storage{.type = type, .rows = 1, .columns = shape.empty() ? 1 : shape.back()};
  for (size_t i = 0; i + 1 < shape.size(); ++i) storage.rows *= shape[i];
  const int64_t size = entry["size"].integer(0, kMaxValues);
  if (entry["layout"]) {
    storage.layout = read_layout(entry["layout"]);
  } else if (is_quantised(type)) {
    const Field usual = manifest["quantizationInfo"]["layout"];
    if (usual && type == DType::q4_k && shape.size() == 2) storage.layout = read_layout(usual);
    if (storage.bytes() != size) storage.layout = RdrrLayout::flat;
  }
  if (storage.bytes() != size) {
    entry["size"].reject(fmt::format("{} {} takes {} bytes in this layout; convert the model again",
                                     entry["dtype"].text(), describe_shape(shape), storage.bytes()));
  }
  return storage;
}

Tensor read_tensor(const Field& entry, const Field& manifest, const Shards& shards) {
  const std::string_view type = entry["dtype"].text();
  Tensor tensor{.shape = read_shape(entry["shape"]), .type_name = printable(type)};
  const std::optional<DType> known = find_type(type);
  if (!known) return tensor;
  std::vector<FileBytes> spans = read_spans(entry, shards);
  tensor.matrix = make_rdrr_matrix(read_storage(entry, manifest, *known, tensor.shape), std::move(spans));
  return tensor;
}

// Only the head may share bytes, since it may be the embedding under another name.
void check_no_overlap(const Field& table, const std::string& file, const Shards& shards) {
  std::vector<std::tuple<const std::byte*, size_t, std::string_view>> extents;
  for (const auto& [name, entry] : table.members()) {
    if (!find_type(entry["dtype"].text())) continue;
    for (const FileBytes& span : read_spans(entry, shards)) {
      if (!span.bytes.empty() && !name.ends_with("lm_head.weight"))
        extents.emplace_back(span.bytes.data(), span.bytes.size(), name);
    }
  }
  std::sort(extents.begin(), extents.end());
  for (size_t i = 1; i < extents.size(); ++i) {
    const auto& [begin, size, name] = extents[i - 1];
    if (begin + size <= std::get<0>(extents[i])) continue;
    fail("{}: tensor {} overlaps {}; convert the model again", file, printable(std::get<2>(extents[i])),
         printable(name));
  }
}

bool says(const Field& field, std::string_view text) { return field && field.text() == text; }

// Files also give the role to tables of positions and of per-layer inputs.
std::string_view find_embedding(const Field& table) {
  std::string_view found;
  int best = -1;
  bool has_roles = false;
  for (const auto& [name, entry] : table.members()) {
    has_roles = has_roles || entry["role"];
    if (!says(entry["role"], "embedding")) continue;
    const int rank =
        (says(entry["group"], "embed") ? 2 : 0) + (name.ends_with("embed_tokens.weight") ? 1 : 0);
    if (rank > best) found = name;
    best = std::max(best, rank);
  }
  if (!has_roles)
    table.reject("no tensor has a role; the model must be converted again, with a recent Doppler");
  if (best < 0) table.reject("no tensor has the role \"embedding\"; the model must be converted again");
  return found;
}

// Multimodal checkpoints nest their text model in several ways.
std::string text_model_name(std::string name) {
  constexpr std::string_view kNested = "language_model.";
  if (const size_t at = name.find(kNested); at != std::string::npos) name.erase(at, kNested.size());
  return name == "model.lm_head.weight" ? "lm_head.weight" : name;
}

Tensors read_tensors(const Field& table, const std::string& file, const Field& manifest,
                     const Shards& shards) {
  if (!table.is_object()) table.expected("an object of tensors, or a tensorsFile");
  const std::string_view embedding = find_embedding(table);
  Tensors tensors;
  for (const auto& [name, entry] : table.members()) {
    if (name == embedding) continue;
    (tensors[text_model_name(std::string(name))] = read_tensor(entry, manifest, shards)).file = file;
  }
  Tensor& tensor = tensors["model.embed_tokens.weight"] = read_tensor(table[embedding], manifest, shards);
  tensor.file = file;
  check_no_overlap(table, file, shards);
  return tensors;
}

}  // namespace

Checkpoint read_rdrr(const std::string& folder) {
  const fs::path root = folder;
  const Field manifest = read_json_fields(root / kRdrrManifest);
  const RdrrFiles files = list_rdrr_files(manifest);
  Checkpoint checkpoint{.format = Checkpoint::Format::rdrr, .path = folder, .metadata = manifest};
  for (const RdrrFiles::Shard& shard : files.shards) {
    if (file_exists(root / shard.name)) continue;
    checkpoint.why_no_tensors =
        fmt::format("{}: this shard of the model is missing; download it", (root / shard.name).string());
    return checkpoint;
  }
  const Shards shards = open_shards(root, files);
  const std::string table = root / (files.tensors.empty() ? kRdrrManifest : files.tensors);
  if (!file_exists(table)) fail("{}: the manifest's tensorsFile is missing; download it", table);
  checkpoint.tensors = read_tensors(files.tensors.empty() ? manifest["tensors"] : read_json_fields(table),
                                    table, manifest, shards);
  checkpoint.check_data = [shards, files] { check_hashes(shards, files); };
  return checkpoint;
}

}  // namespace isotone
