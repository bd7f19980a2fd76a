// A file that appears whole or not at all. Unlike those of durable_files.h, it may not outlast a power cut.
#pragma once

#include <functional>
#include <iosfwd>
#include <string>

namespace isotone {

// `write` fills the file `draft`, which then takes the place of `path`, or is removed.
void write_whole(const std::string& path, const std::string& draft,
                 const std::function<void(std::ostream&)>& write);

}  // namespace isotone
