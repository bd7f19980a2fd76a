#include "schedule/sequence.h"

#include <algorithm>

namespace isotone {

std::span<const int32_t> Sequence::reusable() const {
  return std::span(tokens).first(std::max(0, std::min(first_output, length() - 1)));
}

void Sequence::advance(int rows) {
  computed += rows;
  first_output = std::max(first_output, computed);
  state.advance(rows, snapshot_at);
}

void Sequence::fall_back(int position) {
  computed = state.resumable(position);
  state = state.share(computed);
  table.truncate(computed);
}

void Sequence::rewind(int position) {
  tokens.resize(position);
  first_output = std::min(first_output, position);
  alone_until = std::min(alone_until, position);
  fall_back(std::min(computed, position));
}

void Sequence::want_snapshot(int position) {
  const auto place = std::lower_bound(snapshot_at.begin(), snapshot_at.end(), position);
  if (place == snapshot_at.end() || *place != position) snapshot_at.insert(place, position);
}

// Each costs a recurrent model a step and a slot, so not every message gets one.
std::vector<int> choose_snapshots(int length, std::span<const int> message_ends) {
  constexpr int kLongestOpening = 32;  // of a reply, in a template
  constexpr int kMargin = 8;           // the last few tokens may merge with what is appended to them
  constexpr int kQuestion = 64;        // a long message is often a document and a question, which changes
  std::vector<int> ends{0};
  for (const int end : message_ends) {
    if (end > ends.back() && end < length) ends.push_back(end);
  }
  if (ends.size() == 1 || length - ends.back() > kLongestOpening) ends.push_back(length - kMargin);
  const int last = ends.back();
  const int previous = ends[ends.size() - 2];
  std::vector<int> chosen{ends[1], previous, last - previous > 4 * kQuestion ? last - kQuestion : 0, last};
  std::erase_if(chosen, [](int position) { return position <= 0; });
  std::sort(chosen.begin(), chosen.end());
  chosen.erase(std::unique(chosen.begin(), chosen.end()), chosen.end());
  return chosen;
}

}  // namespace isotone
