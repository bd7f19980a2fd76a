#include "engine/reply/stop_texts.h"

#include <algorithm>

namespace isotone {

std::string StopTexts::push(std::string_view piece) {
  if (stopped()) return {};
  held_ += piece;
  size_t safe = std::string::npos;
  for (const std::string& stop : stops_) {
    const size_t at = held_.find(stop);
    if (at < safe) met_ = stop;
    safe = std::min(safe, at);
  }
  if (stopped()) return finish().substr(0, safe);

  const auto may_start_stop = [&](size_t at) {
    const std::string_view tail = std::string_view(held_).substr(at);
    return std::any_of(stops_.begin(), stops_.end(),
                       [&](const auto& stop) { return stop.starts_with(tail); });
  };
  safe = 0;
  while (safe < held_.size() && !may_start_stop(safe)) ++safe;
  std::string text = held_.substr(0, safe);
  held_.erase(0, safe);
  return text;
}

}  // namespace isotone
