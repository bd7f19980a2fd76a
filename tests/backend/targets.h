// The backends that the suite runs on. Each is held to the reference backend.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "program/executor.h"

namespace isotone::testing {

struct Target {
  std::string kernel_set;
  std::unique_ptr<Executor> (*make)(Program, const ExecutorOptions&) = nullptr;
  std::string skip_reason;  // set where this machine cannot run it
  // The relative error that narrowing activations may add to a product of each kind of weight.
  double quantised_error = 0;
  double f16_error = 0;
  double bf16_error = 0;
  double attention_error = 0;  // with an f16 cache
  bool is_gpu = false;

  friend std::ostream& operator<<(std::ostream& out, const Target& target) {
    return out << target.kernel_set;
  }
};

std::vector<Target> targets();

class BackendTest : public ::testing::TestWithParam<Target> {
 protected:
  void SetUp() override;
  static std::unique_ptr<Executor> compile(const Program& program, ExecutorOptions options = {});
};

}  // namespace isotone::testing
