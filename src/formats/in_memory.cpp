#include "formats/in_memory.h"

#include <fmt/format.h>

#include <utility>

#include "base/fail.h"
#include "formats/json_fields.h"

namespace isotone {
namespace {

constexpr const char* kInMemory = "the model in memory";

Tensor adopt_tensor(const std::string& name, ModelData::Tensor given) {
  const std::string where = fmt::format("{}: tensor {}", kInMemory, printable(name));
  const std::optional<DType> type = find_dtype(given.type);
  if (!type) fail_usage("{} has the type {:?}; use f32, f16, bf16 or a block format", where, given.type);
  int64_t values = 1;
  for (const int64_t size : given.shape) {
    if (size <= 0 || __builtin_mul_overflow(values, size, &values) || values > int64_t{1} << 48)
      fail_usage("{} has the impossible shape [{}]", where, fmt::join(given.shape, ", "));
  }
  const int64_t columns = given.shape.empty() ? 1 : given.shape.back();
  if (columns % info(*type).block_values != 0) {
    fail_usage("{} has rows of {}, but {} needs a multiple of {}", where, columns, given.type,
               info(*type).block_values);
  }
  if (byte_size(*type, values) != std::ssize(given.bytes)) {
    fail_usage("{} has {} bytes, but [{}] in {} takes {}", where, given.bytes.size(),
               fmt::join(given.shape, ", "), given.type, byte_size(*type, values));
  }
  return {.file = kInMemory,
          .shape = std::move(given.shape),
          .type_name = std::move(given.type),
          .matrix = Matrix(*type, values / columns, columns, std::move(given.bytes))};
}

}  // namespace

Checkpoint checkpoint_in_memory(ModelData data) {
  const auto config = data.files.find("config.json");
  if (config == data.files.end()) fail_usage("{}: its files have no config.json", kInMemory);
  Checkpoint checkpoint{.format = Checkpoint::Format::hugging_face,
                        .path = kInMemory,
                        .metadata = parse_json_fields(config->second, "config.json"),
                        .why_no_tensors = fmt::format("{}: has no tensors", kInMemory)};
  for (auto& [name, tensor] : data.tensors) checkpoint.tensors[name] = adopt_tensor(name, std::move(tensor));
  checkpoint.files = std::move(data.files);
  return checkpoint;
}

}  // namespace isotone
