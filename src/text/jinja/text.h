// A UTF-8 string that knows which of its bytes came from the conversation.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace isotone::jinja {

enum class Origin { template_text, conversation };

// A window on a shared buffer that only grows. Copies and parts cost nothing, and a window that
// ends where its buffer does is extended in place, so `text = text + more` in a loop is linear.
class Text {
 public:
  static constexpr size_t kNowhere = std::string_view::npos;

  Text() = default;
  explicit Text(std::string_view bytes, Origin origin = Origin::template_text) { append(bytes, origin); }

  // Valid until something is appended to this text or to a copy of it.
  std::string_view bytes() const;
  size_t size() const { return end_ - begin_; }
  bool empty() const { return begin_ == end_; }
  // If true, every byte is a character. False promises nothing.
  bool is_ascii() const;
  // Bytes [begin, end), cut to fit.
  Text part(size_t begin, size_t end = kNowhere) const;

  void append(std::string_view bytes, Origin origin = Origin::template_text);
  void append(const Text& other);

  Origin origin(size_t at) const;
  // Sorted, and with gaps between them.
  std::vector<TextRange> conversation_ranges() const;

  // Jinja's Markup, which the `safe` filter makes: text added to it with + is escaped for HTML.
  bool is_markup() const { return markup_; }
  Text with_markup(bool markup) const;

 private:
  struct Buffer;

  void make_extensible();

  std::shared_ptr<Buffer> buffer_;
  uint32_t begin_ = 0;
  uint32_t end_ = 0;
  bool markup_ = false;
};

}  // namespace isotone::jinja
