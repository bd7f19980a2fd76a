#include "grammar/leaf.h"

#include <algorithm>
#include <span>
#include <utility>

namespace isotone::grammar {
namespace {

// The texts are sorted. `value` bytes have been read, which rules out the first `state` and the last `count`.
class Literals : public Leaf {
 public:
  explicit Literals(std::vector<std::string> texts) : texts_(std::move(texts)) {
    std::sort(texts_.begin(), texts_.end());
    texts_.erase(std::unique(texts_.begin(), texts_.end()), texts_.end());
  }

  bool step(Progress& progress, uint8_t byte) const override {
    const Texts texts = candidates(progress);
    const size_t first = count_up_to(texts, progress, byte - 1);
    const size_t last = count_up_to(texts, progress, byte);
    progress.state += static_cast<int32_t>(first);
    progress.count += static_cast<uint32_t>(texts.size() - last);
    ++progress.value;
    return first < last;
  }

  bool may_end(const Progress& progress) const override {
    return texts_[progress.state].size() == progress.value;
  }

  bool add_next_bytes(const Progress& progress, ByteSet& bytes) const override {
    Texts texts = candidates(progress).subspan(may_end(progress) ? 1 : 0);
    const bool any = !texts.empty();
    while (!texts.empty()) {
      const auto byte = static_cast<uint8_t>(texts[0][progress.value]);
      bytes.add(byte);
      texts = texts.subspan(count_up_to(texts, progress, byte));
    }
    return any;
  }

  size_t memory_bytes() const override {
    size_t bytes = sizeof *this;
    for (const std::string& text : texts_) bytes += sizeof(std::string) + text.size();
    return bytes;
  }

 private:
  using Texts = std::span<const std::string>;

  Texts candidates(const Progress& progress) const {
    return Texts(texts_).subspan(progress.state, texts_.size() - progress.state - progress.count);
  }

  // How many have ended, or go on with at most this byte.
  static size_t count_up_to(Texts texts, const Progress& progress, int byte) {
    const auto is_before = [&](const std::string& text) {
      return text.size() == progress.value || static_cast<uint8_t>(text[progress.value]) <= byte;
    };
    return std::partition_point(texts.begin(), texts.end(), is_before) - texts.begin();
  }

  std::vector<std::string> texts_;
};

}  // namespace

LeafPointer literals(std::vector<std::string> texts) { return std::make_shared<Literals>(std::move(texts)); }

}  // namespace isotone::grammar
