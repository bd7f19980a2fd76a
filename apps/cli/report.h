// Statistics, diagnostics and profiles, for people.
#pragma once

#include <string>
#include <vector>

#include "cli/arguments.h"
#include "isotone/generation.h"

namespace isotone::cli {

// The runs of one kind of kernel in one phase.
struct ProfileLine {
  std::string phase;
  std::string kind;
  std::string kernel;
  int64_t runs = 0;
  double ms = 0;
  int64_t bytes = 0;
  int64_t operations = 0;
};

// Prefill, then decode; in each, the slowest first.
std::vector<ProfileLine> summarise(const Profile& profile);

// Shows the table, if there are runs, and writes the file that --trace names.
void report_profile(const Profile& profile, const Arguments& arguments);

void warn_of_full_context(const Reply& reply, int context);
void warn_of_unfinished_json(const Reply& reply);

std::string stats_text(const Reply& reply);
std::string diagnostics_text(const Reply& reply);

}  // namespace isotone::cli
