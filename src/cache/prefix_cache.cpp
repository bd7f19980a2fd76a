#include "cache/prefix_cache.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace isotone {

int common_length(std::span<const int32_t> left, std::span<const int32_t> right) {
  return static_cast<int>(std::mismatch(left.begin(), left.end(), right.begin(), right.end()).first -
                          left.begin());
}

PrefixCache::~PrefixCache() {
  for (const Run& run : runs_) pool_.let_go(run.page);
}

void PrefixCache::keep(std::span<const int32_t> tokens, const PageTable& table, const SequenceState& state,
                       const std::string& variant) {
  if (tokens.empty()) return;
  Run* last = &roots_[variant];
  const auto reach = [&](int position) {
    while (last->end < position) {
      const int end = std::min(position, round_up(last->end + 1, pool_.page_positions()));
      last = &grow(*last, tokens.subspan(last->end, end - last->end), table);
    }
  };
  for (SequenceState& moment : state.moments()) {
    reach(moment.position());
    forget_state(*last);
    last->saved = saved_.insert(saved_.end(), {.run = last, .state = std::move(moment)});
  }
  reach(static_cast<int>(tokens.size()));
  refresh(*last);
}

Prefix PrefixCache::find(std::span<const int32_t> tokens, const std::string& variant) {
  Prefix prefix{.state = SequenceState(state_pools_)};
  const auto root = roots_.find(variant);
  if (root == roots_.end()) {
    prefix.table = PageTable(pool_);
    return prefix;
  }
  Run* last = &root->second;
  while (prefix.known == last->end && prefix.known < std::ssize(tokens)) {
    const auto child = last->children.find(tokens[prefix.known]);
    if (child == last->children.end()) break;
    last = child->second;
    prefix.known += common_length(last->tokens, tokens.subspan(prefix.known));
  }
  std::vector<int32_t> pages(divide_up(prefix.known, pool_.page_positions()), -1);
  for (const Run* run = last; run->parent != nullptr; run = run->parent) {
    if (int32_t& page = pages[page_index(*run)]; page < 0) page = run->page;
  }
  prefix.table = PageTable(pool_, pages);
  if (state_pools_.shape.any()) {
    find_state(*last, prefix);
  } else {
    prefix.resumable = prefix.known;
  }
  refresh(*last);
  return prefix;
}

bool PrefixCache::drop_oldest_run() {
  if (runs_.empty()) return false;
  Run& run = runs_.front();
  forget_state(run);
  run.parent->children.erase(run.tokens[0]);
  if (run.parent->newest_child == &run) run.parent->newest_child = nullptr;
  pool_.let_go(run.page);
  if (const Run* parent = run.parent; parent->parent == nullptr && parent->children.empty()) {
    forget_state(*run.parent);
    std::erase_if(roots_, [&](const auto& root) { return &root.second == parent; });
  }
  runs_.pop_front();
  return true;
}

bool PrefixCache::drop_oldest_state() {
  if (saved_.empty()) return false;
  forget_state(*saved_.front().run);
  return true;
}

PrefixCache::Run& PrefixCache::add(Run& parent, std::span<const int32_t> tokens, int32_t page) {
  const auto place = runs_.insert(runs_.end(), {.parent = &parent,
                                                .tokens = {tokens.begin(), tokens.end()},
                                                .end = parent.end + static_cast<int>(tokens.size()),
                                                .page = page});
  place->place = place;
  pool_.keep(page);
  parent.children[tokens[0]] = &*place;
  return *place;
}

// The child of `parent` that has as much of the start of `tokens` as one run can, and nothing else.
PrefixCache::Run& PrefixCache::grow(Run& parent, std::span<const int32_t> tokens, const PageTable& table) {
  const auto found = parent.children.find(tokens[0]);
  if (found == parent.children.end()) {
    const int index = parent.end / pool_.page_positions();
    // The start of the page moves to the newest copy, so that an older one can go with its own end.
    for (Run* run = &parent; run->parent != nullptr && page_index(*run) == index; run = run->parent) {
      pool_.keep(table.page(index));
      pool_.let_go(std::exchange(run->page, table.page(index)));
    }
    return add(parent, tokens, table.page(index));
  }
  Run& child = *found->second;
  const int common = common_length(child.tokens, tokens);
  if (common == std::ssize(child.tokens)) return child;
  Run& start = add(parent, tokens.first(common), child.page);
  child.tokens.erase(child.tokens.begin(), child.tokens.begin() + common);
  child.parent = &start;
  start.children[child.tokens[0]] = start.newest_child = &child;
  return start;
}

void PrefixCache::refresh(Run& last) {
  for (Run* run = &last; run->parent != nullptr; run = run->parent) {
    runs_.splice(runs_.end(), runs_, run->place);
    run->parent->newest_child = run;
  }
}

void PrefixCache::find_state(Run& last, Prefix& prefix) {
  const Run* best = nullptr;
  const Run* first = nullptr;
  const auto consider = [&](const Run& run) {
    const int resumable = (*run.saved)->state.resumable(prefix.known);
    if (resumable <= prefix.resumable) return;
    prefix.resumable = resumable;
    best = &run;
  };
  for (const Run* run = &last; run->parent != nullptr; run = run->parent) {
    if (!run->saved) continue;
    consider(*run);
    first = run;
  }
  // A later state's window may reach back far enough.
  const Run* later = last.newest_child;
  while (later != nullptr && !later->saved) later = later->newest_child;
  if (later != nullptr) consider(*later);
  if (best == nullptr) return;
  prefix.state = (*best->saved)->state.share(prefix.resumable);
  // The first is that of a system prompt, which new conversations need though old ones no longer do.
  for (const Run* used : {first, best}) {
    if (used != nullptr) saved_.splice(saved_.end(), saved_, *used->saved);
  }
}

void PrefixCache::forget_state(Run& run) {
  if (run.saved) saved_.erase(*std::exchange(run.saved, std::nullopt));
}

}  // namespace isotone
