// Several files as one input. Each begins with a line "=== NAME", or "=== NAME +N" if N bytes of filling
// follow, so that a seed need not carry weights and no mutation is wasted on them.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace isotone::fuzz {

using Files = std::map<std::string, std::string>;

// One file of a bundle.
std::string bundled(std::string_view name, std::string_view bytes, size_t filling = 0);
// The file, without the spaces between the parts of JSON.
std::string bundled_json(std::string_view name, const std::string& path);
// Only the header of the file.
std::string bundled_safetensors(std::string_view name, std::string_view bytes);

// What a mutation could hardly get right is supplied: the length before a safetensors header that lacks one,
// the checksum of each NAME.delta, the archive around the files NAME.pt/ENTRY, and in manifest.json the hash
// of each shard, in place of <SHARD>.
Files unbundle(std::string_view input);

void write_files(const Files& files, const std::string& folder);

}  // namespace isotone::fuzz
