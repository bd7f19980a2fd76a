#include "formats/tensor_table.h"

#include <algorithm>
#include <tuple>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "system/mapped_file.h"

namespace isotone {
namespace {

std::string locate(const MappedFile& file, const TensorEntry& entry) {
  return fmt::format("{}: tensor {}", file.path(), printable(entry.name));
}

int64_t count_columns(const TensorEntry& entry) { return entry.shape.empty() ? 1 : entry.shape.back(); }

int64_t count_rows(const TensorEntry& entry, std::string_view where) {
  int64_t rows = 1;
  for (size_t i = 0; i + 1 < entry.shape.size(); ++i) rows = checked_multiply(rows, entry.shape[i], where);
  return rows;
}

// The size that the shape and type give, which must be the stated one.
int64_t count_bytes(const TensorEntry& entry, const DTypeInfo& type, std::string_view where) {
  const int64_t columns = count_columns(entry);
  if (columns % type.block_values != 0) {
    fail("{} has rows of {} values, which do not fill {} blocks of {}; download it again", where, columns,
         type.name, type.block_values);
  }
  const int64_t row_bytes = checked_multiply(columns / type.block_values, type.block_bytes, where);
  const int64_t bytes = checked_multiply(count_rows(entry, where), row_bytes, where);
  if (entry.bytes && *entry.bytes != bytes) {
    fail("{} is {} {}, which takes {} bytes, but is given {}; download it again", where, type.name,
         describe_shape(entry.shape), bytes, *entry.bytes);
  }
  return bytes;
}

}  // namespace

Tensors map_tensors(std::vector<TensorEntry> entries, DataLayout layout,
                    const std::shared_ptr<const MappedFile>& file) {
  for (TensorEntry& entry : entries) {
    if (entry.type) entry.bytes = count_bytes(entry, info(*entry.type), locate(*file, entry));
  }
  std::sort(entries.begin(), entries.end(), [](const TensorEntry& a, const TensorEntry& b) {
    return std::tie(a.offset, a.bytes) < std::tie(b.offset, b.bytes);
  });

  Tensors tensors;
  int64_t previous_end = layout.start;
  const TensorEntry* previous = nullptr;
  for (const TensorEntry& entry : entries) {
    const std::string where = locate(*file, entry);
    const int64_t begin = checked_add(layout.start, entry.offset, where);
    const int64_t end = checked_add(begin, entry.bytes.value_or(0), where);
    if (end > std::ssize(file->bytes())) {
      fail("{} {} at byte {} but the file has {}; download it again", where, entry.bytes ? "ends" : "starts",
           end, file->bytes().size());
    }
    if (previous != nullptr && begin < previous_end) {
      fail("{} overlaps {}; download it again", where, printable(previous->name));
    }
    if ((previous == nullptr || previous->bytes) && begin != round_up(previous_end, layout.alignment)) {
      fail("{} starts at byte {}, but what precedes it ends at {}; download it again", where, begin,
           previous_end);
    }
    Tensor tensor{.file = file->path(), .shape = entry.shape, .type_name = entry.type_name};
    if (entry.type) {
      tensor.matrix = Matrix(*entry.type, count_rows(entry, where), count_columns(entry),
                             file->bytes().subspan(begin, end - begin), file);
    } else {
      tensor.unread = {file->bytes().subspan(begin, end - begin), file};
    }
    if (!tensors.emplace(entry.name, std::move(tensor)).second) {
      fail("{} appears twice; download it again", where);
    }
    previous = &entry;
    previous_end = end;
  }
  return tensors;
}

std::string describe_shape(std::span<const int64_t> shape) {
  std::string text = "[";
  for (const int64_t size : shape) text += fmt::format("{}{}", text.size() > 1 ? ", " : "", size);
  return text + "]";
}

}  // namespace isotone
