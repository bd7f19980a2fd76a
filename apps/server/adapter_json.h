// An adapter as the routes and `isotone adapter` describe it.
#pragma once

#include <optional>
#include <string>

#include "isotone/learner.h"
#include "server/json_text.h"

namespace isotone::server {

struct AdapterReport {
  std::string name;
  std::optional<AdapterHistory> history;    // of a learned one
  std::optional<LearnerProgress> progress;  // if this process learns
  std::string error;                        // if its history cannot be read
};

// `learner` may be null.
AdapterReport report_on(const std::string& name, const AdapterStore& store, const Learner* learner);

struct AdapterState {
  std::string_view word;
  std::string sentence;
};

AdapterState state_of(const AdapterReport& report);
std::string_view name_of(Evidence::Claim claim);

// Without the versions and the curves.
JsonText summary_json(const AdapterReport& report);
JsonText details_json(const AdapterReport& report);

}  // namespace isotone::server
