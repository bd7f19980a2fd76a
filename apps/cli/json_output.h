// Results as one line of JSON.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "isotone/tools.h"

namespace isotone::cli {

std::string json_text(std::string_view text);
std::string json_list(std::span<const std::string> texts);

std::string reply_json(const Reply& reply);
std::string perplexity_json(const Perplexity& result, int context, bool compared);
std::string benchmark_json(const Benchmark& result, const BenchOptions& options);

}  // namespace isotone::cli
