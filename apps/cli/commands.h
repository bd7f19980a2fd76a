// The commands. Each prints its result, or throws.
#pragma once

#include <vector>

#include "cli/arguments.h"

namespace isotone::cli {

std::vector<Command> all_commands();

void run_command(const Arguments& arguments);
void chat_command(const Arguments& arguments);
void serve_command(const Arguments& arguments);
void adapter_command(const Arguments& arguments);
void embed_command(const Arguments& arguments);
void rerank_command(const Arguments& arguments);
void tokenize_command(const Arguments& arguments);
void logits_command(const Arguments& arguments);
void perplexity_command(const Arguments& arguments);
void bench_command(const Arguments& arguments);
void train_command(const Arguments& arguments);
void plan_command(const Arguments& arguments);
void inspect_command(const Arguments& arguments);
void quantize_command(const Arguments& arguments);
void pull_command(const Arguments& arguments);
void list_command(const Arguments& arguments);
void remove_command(const Arguments& arguments);
void completions_command(const Arguments& arguments);

}  // namespace isotone::cli
