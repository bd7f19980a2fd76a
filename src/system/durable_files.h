// Writes that outlast a crash or a power cut once they return. Every failure throws, naming the path.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace isotone {

// Replaces the file whole, by way of PATH.draft. Only one writer may be at a path.
void replace_durably(const std::string& path, std::string_view bytes);
// Keeps the file's first `kept` bytes, and puts these after them.
void extend_durably(const std::string& path, int64_t kept, std::string_view bytes);
// Within one folder.
void rename_durably(const std::string& from, const std::string& to);

// Exactly these bytes. Unlike a mapping, it is safe if the file shrinks meanwhile.
std::string read_file_part(const std::string& path, int64_t offset, int64_t size);
std::string read_whole_file(const std::string& path);

}  // namespace isotone
