#include "formats/torch/torch_file.h"

#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "formats/model_file.h"
#include "system/mapped_file.h"

namespace isotone {
namespace {

using Kind = PickleValue::Kind;

constexpr int64_t kMostSharing = 4;

// A tensor's place in its storage, in values. A vector is one row.
struct View {
  int64_t offset = 0;
  int64_t rows = 1;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

int64_t read_size(const PickleValue& value, std::string_view where) {
  if (value.kind != Kind::integer || value.integer < 0) fail("{} is damaged; download the file again", where);
  return value.integer;
}

View read_view(const PickleValue& tensor, std::string_view where) {
  const std::vector<PickleValue*>& shape = tensor.items[2]->items;
  const std::vector<PickleValue*>& strides = tensor.items[3]->items;
  if (shape.empty() || shape.size() > 2 || strides.size() != shape.size()) {
    fail("{} has {} dimensions, but a vector or a matrix is needed", where, shape.size());
  }
  View view{.offset = read_size(*tensor.items[1], where),
            .columns = read_size(*shape.back(), where),
            .column_stride = read_size(*strides.back(), where)};
  if (shape.size() == 2) {
    view.rows = read_size(*shape[0], where);
    view.row_stride = read_size(*strides[0], where);
  }
  if (view.rows == 0 || view.columns == 0) fail("{} has no values", where);
  return view;
}

DType read_type(std::string_view storage, std::string_view where) {
  if (storage == "FloatStorage") return DType::f32;
  if (storage == "HalfStorage") return DType::f16;
  if (storage == "BFloat16Storage") return DType::bf16;
  fail("{} is a {}; save it as float32, float16 or bfloat16", where, printable(storage));
}

std::vector<std::byte> gather(std::span<const std::byte> storage, const View& view, int64_t value_bytes) {
  std::vector<std::byte> bytes(view.rows * view.columns * value_bytes);
  for (int64_t row = 0; row < view.rows; ++row) {
    for (int64_t column = 0; column < view.columns; ++column) {
      const int64_t from = view.offset + row * view.row_stride + column * view.column_stride;
      std::memcpy(&bytes[(row * view.columns + column) * value_bytes], &storage[from * value_bytes],
                  value_bytes);
    }
  }
  return bytes;
}

}  // namespace

TorchFile::TorchFile(const std::string& path)
    : file_(open_model_file(path)), archive_(*file_), bytes_left_(kMostSharing * std::ssize(file_->bytes())) {
  const std::optional<std::string_view> pickle = archive_.read("data.pkl");
  if (!pickle) fail("{}: the zip archive has no data.pkl; give a file that torch.save wrote", path);
  if (archive_.read("byteorder").value_or("little") != "little") {
    fail("{}: its byteorder is not little; load it with PyTorch on this machine and save it again", path);
  }
  pickle_ = read_pickle(*pickle, path);
}

Tensor TorchFile::read_tensor(std::string_view name, const PickleValue& value) {
  const std::string where = fmt::format("{}: tensor {}", file_->path(), printable(name));
  if (value.kind != Kind::tensor || value.items[0]->kind != Kind::storage) {
    fail("{} is not a PyTorch tensor; save the model's state_dict()", where);
  }
  const std::vector<PickleValue*>& storage = value.items[0]->items;
  const DType type = read_type(storage[1]->text, where);
  const View view = read_view(value, where);
  const std::optional<std::string_view> entry = archive_.read(fmt::format("data/{}", storage[2]->text));
  if (!entry) fail("{} has no data in the archive; download the file again", where);
  const std::span<const std::byte> data = std::as_bytes(std::span(*entry));

  const int64_t value_bytes = info(type).block_bytes;
  const int64_t reach = checked_add(checked_multiply(view.rows - 1, view.row_stride, where),
                                    checked_multiply(view.columns - 1, view.column_stride, where), where);
  if (checked_add(view.offset, reach, where) >= std::ssize(data) / value_bytes) {
    fail("{} passes the end of its {} bytes of data; download the file again", where, data.size());
  }
  const int64_t bytes =
      checked_multiply(checked_multiply(view.rows, view.columns, where), value_bytes, where);
  if (bytes > bytes_left_) fail("{} makes the weights over {} times the file's size", where, kMostSharing);
  bytes_left_ -= bytes;

  Tensor tensor{.file = file_->path(), .shape = {view.columns}, .type_name = std::string(info(type).name)};
  if (value.items[2]->items.size() == 2) tensor.shape = {view.rows, view.columns};
  if (view.column_stride == 1 && (view.rows == 1 || view.row_stride == view.columns)) {
    tensor.matrix =
        Matrix(type, view.rows, view.columns, data.subspan(view.offset * value_bytes, bytes), file_);
  } else {
    tensor.matrix = Matrix(type, view.rows, view.columns, gather(data, view, value_bytes));
  }
  return tensor;
}

}  // namespace isotone
