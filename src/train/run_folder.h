// The files by which a run is resumed. training.txt says what the run is, and stays; training.state holds its
// tensors until the adapter has been written. Each appears whole or not at all.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "isotone/adapter.h"
#include "system/file_lock.h"

namespace isotone::training {

class RunFolder {
 public:
  // Everything that the adapter's bits depend on, by name. Names have no spaces, and values are single lines.
  using Identity = std::map<std::string, std::string>;
  using Visit = std::function<void(const std::string& name, const FloatTensor& tensor)>;

  // Makes the folder, and waits for any other run in it. Throws if it holds other work, unless `overwrite`.
  RunFolder(const std::string& folder, const Identity& identity, bool overwrite);

  std::string state_path() const { return folder_ / "training.state"; }
  // Nothing if there is none. Throws if it is damaged.
  std::optional<NamedTensors> read_state() const;
  // `source` gives each tensor to its argument.
  void write_state(const std::function<void(const Visit&)>& source);

  // Set once this run has been finished, now or before, with its last loss.
  const std::optional<std::pair<Adapter, double>>& result() const { return result_; }
  void finish(const Adapter& adapter, double loss);

 private:
  void write_record(const Identity& record) const;

  std::filesystem::path folder_;
  FileLock lock_;
  Identity identity_;
  std::optional<std::pair<Adapter, double>> result_;
};

}  // namespace isotone::training
