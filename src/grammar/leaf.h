// The parts of a grammar that read bytes: literals, texts and numbers. None has a dead end: whatever a leaf
// has taken, some bytes complete it.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace isotone::grammar {

struct ByteSet {
  std::array<uint64_t, 4> words{};

  void add(uint8_t byte) { words[byte / 64] |= uint64_t{1} << (byte % 64); }
  bool has(uint8_t byte) const { return (words[byte / 64] >> (byte % 64) & 1) != 0; }
  bool operator==(const ByteSet&) const = default;
};

// How far a leaf has come. It starts as zeros, and each kind of leaf gives the fields its own meaning.
struct Progress {
  int32_t state = 0;
  uint32_t count = 0;
  uint64_t value = 0;

  bool operator==(const Progress&) const = default;
};

class TextLeaf;

class Leaf {
 public:
  virtual ~Leaf() = default;

  // After false, `progress` means nothing.
  virtual bool step(Progress& progress, uint8_t byte) const = 0;
  virtual bool may_end(const Progress& progress) const = 0;
  // Adds every byte that step() would take, and perhaps others. False if there is none.
  virtual bool add_next_bytes(const Progress& progress, ByteSet& bytes) const = 0;
  virtual const TextLeaf* as_text() const { return nullptr; }
  virtual size_t memory_bytes() const = 0;
};

using LeafPointer = std::shared_ptr<const Leaf>;

// One of at least one text.
LeafPointer literals(std::vector<std::string> texts);

}  // namespace isotone::grammar
