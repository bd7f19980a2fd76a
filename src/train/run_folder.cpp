#include "train/run_folder.h"

#include <cerrno>
#include <charconv>
#include <fstream>
#include <sstream>

#include "base/fail.h"
#include "cache/checksum.h"
#include "system/streams.h"
#include "system/whole_file.h"

namespace isotone::training {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRecordHead = "isotone-training 1\n";
// Then for each tensor a Frame, its name, its shape and its values, and at the end a Frame without a name.
constexpr std::string_view kStateHead = "isotone-training-state 1\n";
constexpr size_t kMaxRecordBytes = 1 << 20;

struct Frame {
  uint64_t name_bytes = 0;
  uint64_t dimensions = 0;
  uint64_t values = 0;
  Checksum checksum{};
};

std::string text_of(const RunFolder::Identity& record) {
  std::string text(kRecordHead);
  for (const auto& [key, value] : record) text += fmt::format("{} {}\n", key, value);
  return text;
}

// It covers the run's identity too, so a state that was copied from another run is not taken.
Checksum checksum_of_tensor(const std::string& identity, const std::string& name, const FloatTensor& tensor) {
  std::string seed = identity + name;
  for (const int64_t length : tensor.shape) seed += fmt::format(" {}", length);
  return checksum_of(std::as_bytes(std::span(tensor.values)), seed);
}

fs::path make_folder(const std::string& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("cannot make the folder {}: {}", folder, error.message());
  return folder;
}

// The draft's name is fixed, so that killed runs leave no more than one.
void replace_file(const std::string& path, const std::function<void(std::ostream&)>& write) {
  write_whole(path, path + ".part", write);
}

template <class T>
void put(std::ostream& file, const T* data, size_t count) {
  file.write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(count * sizeof(T)));
}

RunFolder::Identity read_record(const fs::path& path) {
  const std::string text = read_saved_text(path, kMaxRecordBytes);
  if (!text.starts_with(kRecordHead)) {
    fail("{}: this version of Isotone did not write it; choose another folder, or add --overwrite",
         path.string());
  }
  RunFolder::Identity record;
  std::istringstream lines(text.substr(kRecordHead.size()));
  for (std::string key; lines >> key;) std::getline(lines >> std::ws, record[key]);
  return record;
}

}  // namespace

RunFolder::RunFolder(const std::string& folder, const Identity& identity, bool overwrite)
    : folder_(make_folder(folder)), lock_(folder_ / ".training.lock"), identity_(identity) {
  constexpr std::string_view kRemedy = "choose another folder, or add --overwrite to start afresh";
  const bool has_adapter = fs::exists(folder_ / "adapter_model.safetensors");
  const bool has_work = has_adapter || fs::exists(state_path());
  if (!overwrite && has_work) {
    if (!fs::exists(folder_ / "training.txt")) fail_usage("{} holds another adapter; {}", folder, kRemedy);
    Identity record = read_record(folder_ / "training.txt");
    for (const auto& [key, value] : identity) {
      if (record[key] == value) continue;
      if (key.find('.') == std::string::npos)
        fail_usage("{} holds a run with different {}; {}", folder, key, kRemedy);
      fail_usage("{} holds a run whose {} is {}, not {}; {}", folder, key, record[key], value, kRemedy);
    }
    if (!has_adapter || !record.contains("result")) return;
    result_.emplace(Adapter(folder), 0);
    if (result_->first.digest() != record["result"])
      fail_usage("{} holds another adapter; {}", folder, kRemedy);
    const std::string& loss = record["loss"];
    std::from_chars(loss.data(), loss.data() + loss.size(), result_->second);
  }
  std::error_code absent;
  fs::remove(state_path(), absent);
  if (!result_) write_record(identity);
}

void RunFolder::write_record(const Identity& record) const {
  replace_file(folder_ / "training.txt", [&](std::ostream& file) { file << text_of(record); });
}

std::optional<NamedTensors> RunFolder::read_state() const {
  if (!fs::exists(state_path())) return std::nullopt;
  std::ifstream file(state_path(), std::ios::binary);
  uint64_t left = fs::file_size(state_path());
  const auto damaged = [&] { fail("{} is damaged; add --overwrite to start afresh", state_path()); };
  const auto get = [&]<class Items>(Items& items, uint64_t count) {
    constexpr size_t kSize = sizeof(typename Items::value_type);
    if (count > left / kSize) damaged();
    items.resize(count);
    left -= count * kSize;
    if (!file.read(reinterpret_cast<char*>(items.data()), static_cast<std::streamsize>(count * kSize)))
      damaged();
  };
  std::string name;
  get(name, kStateHead.size());
  if (name != kStateHead) damaged();
  const std::string identity = text_of(identity_);
  NamedTensors state;
  for (std::vector<Frame> frame;;) {
    get(frame, 1);
    if (frame[0].name_bytes == 0 && left == 0) return state;
    get(name, frame[0].name_bytes);
    FloatTensor& tensor = state[name];
    get(tensor.shape, frame[0].dimensions);
    get(tensor.values, frame[0].values);
    if (checksum_of_tensor(identity, name, tensor) != frame[0].checksum) damaged();
  }
}

void RunFolder::write_state(const std::function<void(const Visit&)>& source) {
  const std::string identity = text_of(identity_);
  replace_file(state_path(), [&](std::ostream& file) {
    file << kStateHead;
    source([&](const std::string& name, const FloatTensor& tensor) {
      const Frame frame{name.size(), tensor.shape.size(), tensor.values.size(),
                        checksum_of_tensor(identity, name, tensor)};
      put(file, &frame, 1);
      file << name;
      put(file, tensor.shape.data(), tensor.shape.size());
      put(file, tensor.values.data(), tensor.values.size());
    });
    const Frame end;
    put(file, &end, 1);
  });
}

void RunFolder::finish(const Adapter& adapter, double loss) {
  adapter.save(folder_);
  Identity record = identity_;
  record["result"] = adapter.digest();
  record["loss"] = fmt::format("{}", loss);
  write_record(record);
  std::error_code absent;
  fs::remove(state_path(), absent);
  fs::remove(state_path() + ".part", absent);
  result_.emplace(adapter, loss);
}

}  // namespace isotone::training
