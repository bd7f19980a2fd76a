#include "text/jinja/text.h"

#include <algorithm>
#include <string>

#include "text/jinja/budget.h"

namespace isotone::jinja {

struct Text::Buffer {
  Budget::Memory memory;
  std::string bytes;
  std::vector<TextRange> ranges;
  bool ascii = true;

  void add(std::string_view more) {
    Budget::scan(4 + more.size() / 4);
    memory.add(more.size());
    ascii = ascii && std::all_of(more.begin(), more.end(), [](char c) { return (c & 0x80) == 0; });
    bytes += more;
  }

  // Copies a text, which may be a window on this very buffer.
  void add(const Text& text) {
    const size_t offset = bytes.size();
    const std::vector<TextRange> marked = text.conversation_ranges();
    add(text.bytes());
    for (const TextRange& range : marked) mark(offset + range.begin, offset + range.end);
  }

  void mark(size_t begin, size_t end) {
    if (!ranges.empty() && ranges.back().end == begin) {
      ranges.back().end = end;
      return;
    }
    Budget::step();
    memory.add(sizeof(TextRange));
    ranges.push_back({begin, end});
  }

  auto first_ending_after(size_t at) const {
    return std::partition_point(ranges.begin(), ranges.end(),
                                [at](const TextRange& range) { return range.end <= at; });
  }
};

std::string_view Text::bytes() const {
  return buffer_ ? std::string_view(buffer_->bytes.data() + begin_, size()) : "";
}

bool Text::is_ascii() const { return !buffer_ || buffer_->ascii; }

Text Text::part(size_t begin, size_t end) const {
  end = std::min(end, size());
  Text result = *this;
  result.begin_ = begin_ + static_cast<uint32_t>(std::min(begin, end));
  result.end_ = begin_ + static_cast<uint32_t>(end);
  return result;
}

void Text::make_extensible() {
  if (buffer_ && buffer_->memory.is_current() && end_ == buffer_->bytes.size()) return;
  auto fresh = std::make_shared<Buffer>();
  fresh->memory.add(sizeof(Buffer));
  fresh->add(*this);
  buffer_ = std::move(fresh);
  end_ -= begin_;
  begin_ = 0;
}

void Text::append(std::string_view bytes, Origin origin) {
  if (bytes.empty()) return;
  make_extensible();
  buffer_->add(bytes);
  if (origin == Origin::conversation) buffer_->mark(end_, buffer_->bytes.size());
  end_ = static_cast<uint32_t>(buffer_->bytes.size());
}

void Text::append(const Text& other) {
  if (other.empty()) return;
  make_extensible();
  buffer_->add(other);
  end_ = static_cast<uint32_t>(buffer_->bytes.size());
}

Origin Text::origin(size_t at) const {
  const auto range = buffer_->first_ending_after(begin_ + at);
  const bool marked = range != buffer_->ranges.end() && range->begin <= begin_ + at;
  return marked ? Origin::conversation : Origin::template_text;
}

std::vector<TextRange> Text::conversation_ranges() const {
  std::vector<TextRange> result;
  if (empty()) return result;
  for (auto range = buffer_->first_ending_after(begin_);
       range != buffer_->ranges.end() && range->begin < end_; ++range) {
    result.push_back(
        {std::max<size_t>(range->begin, begin_) - begin_, std::min<size_t>(range->end, end_) - begin_});
  }
  return result;
}

Text Text::with_markup(bool markup) const {
  Text result = *this;
  result.markup_ = markup;
  return result;
}

}  // namespace isotone::jinja
