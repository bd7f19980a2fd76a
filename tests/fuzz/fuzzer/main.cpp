// What libFuzzer calls. It leaves the flags with two dashes to us:
//   --target=NAME   one of targets/targets.h
//   --seeds=FOLDER  gets the target's seeds, before libFuzzer reads it
//   --seconds=N     of CPU time, after which the run ends with one search for leaks
#include <fmt/core.h>
#include <sanitizer/lsan_interface.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <fstream>

#include "fuzz/fuzzer/mutator.h"
#include "fuzz/targets/targets.h"
#include "isotone/error.h"

namespace isotone::fuzz {
namespace {

// libFuzzer passes no context.
struct Run {
  const Target* target = nullptr;
  std::vector<std::string> words{"a"};
  double seconds = 0;
  int64_t inputs = 0;
};

Run& this_run() {
  static Run run;
  return run;
}

std::string flag(std::span<char*> arguments, std::string_view start) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(start)) return std::string(argument.substr(start.size()));
  }
  return "";
}

void start(std::span<char*> arguments) {
  const std::string name = flag(arguments, "--target=");
  const auto target =
      std::find_if(kTargets.begin(), kTargets.end(), [&](auto& one) { return one.name == name; });
  if (target == kTargets.end()) {
    fmt::print(stderr, "fuzzer: give --target=NAME, or use scripts/fuzz.py\n");
    std::exit(2);
  }
  this_run().target = &*target;
  this_run().seconds = std::atof(flag(arguments, "--seconds=").c_str());
  std::ifstream dictionary(flag(arguments, "-dict="));
  for (std::string line; std::getline(dictionary, line);)
    this_run().words.push_back(line.substr(1, line.size() - 2));
  const std::string folder = flag(arguments, "--seeds=");
  if (folder.empty()) return;
  int number = 0;
  for (const std::string& seed : target->seeds())
    std::ofstream(fmt::format("{}/seed-{}", folder, number++)) << seed;
}

void end_if_time_is_spent() {
  const double spent = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  if (this_run().seconds == 0 || spent < this_run().seconds) return;
  __lsan_do_leak_check();
  fmt::print(stderr, "Done: {:.0f} s of CPU time, {} inputs\n", spent, this_run().inputs);
  std::_Exit(0);
}

}  // namespace
}  // namespace isotone::fuzz

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

int LLVMFuzzerInitialize(int* count, char*** arguments) {
  isotone::fuzz::start({*arguments, static_cast<size_t>(*count)});
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ++isotone::fuzz::this_run().inputs;
  try {
    isotone::fuzz::this_run().target->run({reinterpret_cast<const char*>(data), size});
  } catch (const isotone::Error& error) {
    if (std::getenv("ISOTONE_SHOW_REFUSALS") != nullptr) fmt::print(stderr, "{}\n", error.what());
  }
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  isotone::fuzz::end_if_time_is_spent();
  std::minstd_rand random(seed);
  if (random() % 3 == 0) return LLVMFuzzerMutate(data, size, most);
  std::string input(reinterpret_cast<const char*>(data), size);
  isotone::fuzz::mutate(input, isotone::fuzz::this_run().words, random);
  return input.copy(reinterpret_cast<char*>(data), most);
}
}
// NOLINTEND(readability-identifier-naming)
