#include "formats/torch/zip.h"

#include <algorithm>
#include <array>

#include "formats/field.h"
#include "formats/torch/byte_cursor.h"
#include "system/mapped_file.h"

namespace isotone {
namespace {

constexpr std::string_view kEntryHeader = "PK\x03\x04";
constexpr std::string_view kDirectoryRecord = "PK\x01\x02";
constexpr std::string_view kEndRecord = "PK\x05\x06";
constexpr std::string_view kEndRecord64 = "PK\x06\x06";
constexpr std::string_view kLocator64 = "PK\x06\x07";
constexpr uint32_t kSee64 = 0xFFFFFFFF;  // the value is in the 64-bit extension
constexpr uint64_t kMaxEntries = 1'000'000;

constexpr auto kCrcTable = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t i = 0; i < table.size(); ++i) {
    table[i] = i;
    for (int bit = 0; bit < 8; ++bit) table[i] = table[i] >> 1 ^ ((table[i] & 1) != 0 ? 0xEDB88320 : 0);
  }
  return table;
}();

uint32_t crc32(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) crc = crc >> 8 ^ kCrcTable[(crc ^ byte) & 0xFF];
  return ~crc;
}

void expect(ByteCursor& cursor, std::string_view signature, std::string_view what) {
  if (cursor.take(signature.size()) != signature) fail("{} is damaged; download the file again", what);
}

ByteCursor cursor_at(std::string_view file, uint64_t offset, std::string_view what) {
  ByteCursor cursor(file, what);
  cursor.take(offset);
  return cursor;
}

struct Directory {
  uint64_t entries = 0;
  uint64_t offset = 0;
};

Directory find_directory(std::string_view file, std::string_view what) {
  constexpr size_t kLongestEnd = 22 + 0xFFFF;
  constexpr size_t kLocatorBytes = 20;
  const size_t tail = file.size() - std::min(file.size(), kLongestEnd);
  const size_t found = file.substr(tail).rfind(kEndRecord);
  if (found == std::string_view::npos) fail("{} ends early; download the file again", what);
  const size_t end = tail + found;
  if (end < kLocatorBytes || !file.substr(end - kLocatorBytes).starts_with(kLocator64)) {
    return {.entries = cursor_at(file, end + 10, what).read<uint16_t>(),
            .offset = cursor_at(file, end + 16, what).read<uint32_t>()};
  }
  ByteCursor record = cursor_at(file, cursor_at(file, end - 12, what).read<uint64_t>(), what);
  expect(record, kEndRecord64, what);
  record.take(28);
  const auto entries = record.read<uint64_t>();
  record.take(8);
  return {.entries = entries, .offset = record.read<uint64_t>()};
}

// The 64-bit extension among an entry's extra fields; empty if there is none.
std::string_view find_extension(ByteCursor extra) {
  while (extra.rest().size() >= 4) {
    const auto id = extra.read<uint16_t>();
    const std::string_view field = extra.take(extra.read<uint16_t>());
    if (id == 1) return field;
  }
  return {};
}

}  // namespace

ZipArchive::ZipArchive(const MappedFile& file) : file_(file), what_(file.path() + ": the zip archive") {
  if (!file.text().starts_with(kEntryHeader)) {
    fail("{}: not a PyTorch zip archive; save it again with torch.save of PyTorch 1.6 or later", file.path());
  }
  const Directory directory = find_directory(file.text(), what_);
  if (directory.entries > kMaxEntries) fail("{} has more than {} entries", what_, kMaxEntries);
  ByteCursor records = cursor_at(file.text(), directory.offset, what_);
  uint64_t unclaimed = file.text().size();
  for (uint64_t i = 0; i < directory.entries; ++i) {
    expect(records, kDirectoryRecord, what_);
    records.take(6);
    Entry entry{.method = records.read<uint16_t>()};
    records.take(4);
    entry.checksum = records.read<uint32_t>();
    uint64_t packed_size = records.read<uint32_t>();
    entry.size = records.read<uint32_t>();
    const auto name_size = records.read<uint16_t>();
    const auto extra_size = records.read<uint16_t>();
    const auto comment_size = records.read<uint16_t>();
    records.take(8);
    entry.header_offset = records.read<uint32_t>();
    const std::string_view name = records.take(name_size);
    ByteCursor extension(find_extension({records.take(extra_size), what_}), what_);
    for (uint64_t* value : {&entry.size, &packed_size, &entry.header_offset}) {
      if (*value == kSee64) *value = extension.read<uint64_t>();
    }
    records.take(comment_size);
    // Entries that share bytes would have them checked again and again.
    const uint64_t stored = entry.method == 0 ? entry.size : 0;
    if (stored > unclaimed) fail("{} lists more bytes than it has; download the file again", what_);
    unclaimed -= stored;
    entries_[name.substr(name.find('/') + 1)] = entry;
  }
}

std::optional<std::string_view> ZipArchive::read(std::string_view name) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) return std::nullopt;
  Entry& entry = found->second;
  if (entry.method != 0) {
    fail("{} holds {} compressed; use the file as torch.save wrote it", what_, printable(name));
  }
  ByteCursor header = cursor_at(file_.text(), entry.header_offset, what_);
  expect(header, kEntryHeader, what_);
  header.take(22);
  const auto name_size = header.read<uint16_t>();
  header.take(name_size + header.read<uint16_t>());
  const std::string_view bytes = header.take(entry.size);
  if (entry.checksum != 0 && crc32(bytes) != entry.checksum) {
    fail("{}: entry {} does not match its checksum; download the file again", file_.path(), printable(name));
  }
  entry.checksum = 0;
  return bytes;
}

}  // namespace isotone
