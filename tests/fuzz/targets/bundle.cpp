#include "fuzz/targets/bundle.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "cache/checksum.h"
#include "formats/digest.h"
#include "formats/model_file.h"
#include "fuzz/targets/zip_writer.h"
#include "system/durable_files.h"

namespace isotone::fuzz {
namespace {

constexpr std::string_view kFileMark = "\n=== ";
constexpr char kFiller = 0x2C;            // a small positive number in every type of float
constexpr size_t kMostFilling = 1 << 20;  // in a bundle

void add_file(std::string_view part, size_t& filling_left, Files& files) {
  const std::string_view line = part.substr(0, part.find('\n'));
  const std::string name(line.substr(0, line.find(" +")));
  if (!is_safe_path(name)) return;
  size_t filling = 0;
  if (name.size() < line.size())
    std::from_chars(line.data() + name.size() + 2, line.data() + line.size(), filling);
  filling = std::min(filling, filling_left);
  filling_left -= filling;

  std::string& bytes = files[name] = part.substr(std::min(line.size() + 1, part.size()));
  if (name.ends_with(".safetensors") && bytes.starts_with('{'))
    bytes.insert(0, bytes_of<uint64_t>(bytes.size()));
  bytes.append(filling, kFiller);
  if (name.ends_with(".delta")) bytes += bytes_of(checksum_of(std::as_bytes(std::span(bytes)), "ISODELTA"));
}

void make_archives(Files& files) {
  constexpr std::string_view kEnding = ".pt";
  std::map<std::string, Files> archives;
  std::erase_if(files, [&](const auto& file) {
    const size_t at = file.first.find(".pt/");
    if (at == std::string::npos) return false;
    archives[file.first.substr(0, at + kEnding.size())][file.first.substr(at + kEnding.size() + 1)] =
        file.second;
    return true;
  });
  for (const auto& [name, entries] : archives) files[name] = zip_bytes(entries);
}

void fill_in_hashes(Files& files) {
  const auto manifest = files.find("manifest.json");
  if (manifest == files.end()) return;
  std::string& text = manifest->second;
  for (const auto& [name, bytes] : files) {
    const size_t at = text.find("<" + name + ">");
    if (at == std::string::npos) continue;
    Digest digest(text.find("blake3") == std::string::npos ? HashAlgorithm::sha256
                                                           : HashAlgorithm::rdrr_blake3);
    digest.add(bytes);
    text.replace(at, name.size() + 2, digest.finish());
  }
}

}  // namespace

std::string bundled(std::string_view name, std::string_view bytes, size_t filling) {
  return fmt::format("{}{}{}\n{}", kFileMark, name, filling > 0 ? fmt::format(" +{}", filling) : "", bytes);
}

std::string bundled_json(std::string_view name, const std::string& path) {
  return bundled(name, parse_json(read_whole_file(path), path).dump());
}

std::string bundled_safetensors(std::string_view name, std::string_view bytes) {
  uint64_t size = 0;
  std::memcpy(&size, bytes.data(), sizeof size);
  return bundled(name, bytes.substr(sizeof size, size), bytes.size() - sizeof size - size);
}

Files unbundle(std::string_view input) {
  Files files;
  size_t filling_left = kMostFilling;
  for (size_t at = input.find(kFileMark); at != std::string_view::npos;) {
    const size_t begin = at + kFileMark.size();
    at = input.find(kFileMark, begin);
    add_file(input.substr(begin, at - begin), filling_left, files);
  }
  make_archives(files);
  fill_in_hashes(files);
  return files;
}

void write_files(const Files& files, const std::string& folder) {
  for (const auto& [name, bytes] : files) {
    const std::filesystem::path path = folder + "/" + name;
    std::error_code ignored;
    std::filesystem::create_directories(path.parent_path(), ignored);
    std::ofstream(path, std::ios::binary).write(bytes.data(), std::ssize(bytes));
  }
}

}  // namespace isotone::fuzz
