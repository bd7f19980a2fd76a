// The files of one learned adapter. Reading takes no lock: a version's files never change, examples are
// only appended, and the head is replaced whole. Each change holds the store's lock.
#pragma once

#include <span>
#include <string>

#include "isotone/delta.h"
#include "isotone/error.h"
#include "isotone/training.h"
#include "learn/records.h"

namespace isotone::learn {

constexpr int kMaxExamples = 100'000;
constexpr int64_t kMaxExampleBytes = 256 << 20;

// The end of a round. If it has a claim, it is a version.
struct Outcome {
  Evidence evidence;
  int end = 0;  // of its examples
  std::string frame;
  std::optional<Adapter> adapter;  // what the frame stands for
};

class LearnedFolder {
 public:
  // `name` is a valid one.
  LearnedFolder(std::string store, std::string name);

  const std::string& name() const { return name_; }
  bool exists() const;
  void require_existence() const;
  std::string examples_path() const { return file("examples.jsonl"); }

  Head head() const { return read_head(file(kHeadFile)); }
  // Version 0 has an empty record.
  VersionRecord record(const Head& head, int version) const;
  // It holds the version's tensors, and is ready to encode a child's.
  DeltaCoder coder(const Head& head, int version) const;

  // Gives what `read` does. If the adapter is removed meanwhile, and perhaps made anew, that is no damage.
  template <class Read>
  auto despite_removal(const Read& read) const {
    for (int tries = 3;; --tries) {
      try {
        return read();
      } catch (const Error&) {
        require_existence();
        if (tries == 1) throw;
      }
    }
  }

  // Makes the adapter if there is none.
  void append(std::span<const Example> examples, std::optional<bool> style_only) const;
  // The head that results; nothing if the adapter has changed since `began`.
  std::optional<Head> conclude(const Head& began, const Outcome& outcome) const;
  int roll_back(std::optional<int> version) const;
  void remove() const;

 private:
  static constexpr std::string_view kHeadFile = "learned.json";

  std::string file(std::string_view leaf) const;
  std::string version_file(int version, std::string_view ending) const;
  std::string lock_path() const { return store_ + "/.lock"; }
  void create(const std::string& lines, int count, std::optional<bool> style_only) const;
  void write(const std::string& lines, int count, std::optional<bool> style_only, Head head) const;

  std::string store_;
  std::string name_;
};

}  // namespace isotone::learn
