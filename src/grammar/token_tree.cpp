#include "grammar/token_tree.h"

#include <algorithm>

namespace isotone::grammar {

TokenTree::TokenTree(std::vector<Entry> entries) {
  std::sort(entries.begin(), entries.end(),
            [](const Entry& left, const Entry& right) { return left.bytes < right.bytes; });
  std::vector<size_t> path;
  const auto close_from = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back())
      nodes_[path.back()].end = static_cast<uint32_t>(nodes_.size());
  };
  std::string_view previous;
  tokens_.reserve(entries.size());
  for (const auto& [bytes, token] : entries) {
    close_from(std::mismatch(bytes.begin(), bytes.end(), previous.begin(), previous.end()).first -
               bytes.begin());
    while (path.size() < bytes.size()) {
      nodes_.push_back({.first_token = static_cast<uint32_t>(tokens_.size()),
                        .depth = static_cast<uint32_t>(path.size()),
                        .byte = static_cast<uint8_t>(bytes[path.size()])});
      path.push_back(nodes_.size() - 1);
    }
    tokens_.push_back(token);
    longest_ = std::max(longest_, bytes.size());
    previous = bytes;
  }
  close_from(0);
  nodes_.push_back({.first_token = static_cast<uint32_t>(tokens_.size())});
  nodes_.shrink_to_fit();
}

}  // namespace isotone::grammar
