// The memory that there is to divide: this machine's, or that of one which is only described.
#pragma once

#include <cstdint>

#include "config/settings.h"
#include "program/program.h"

namespace isotone {

struct Room {
  int64_t base = 0;          // of the host's, what the process holds already or has promised to other models
  int64_t loading_peak = 0;  // the most that it held while it read the model's headers and tokenizer
  int64_t host = 0;          // the most that it could hold, the base included
  int64_t gpu = 0;
  int multiprocessors = 0;
};

// `earlier_peak` is the process's peak from before the model was opened.
Room measure_room(const Settings& settings, bool on_gpu, int64_t earlier_peak);

// What can be used of free memory: the kernel needs some for page tables, and for the files being read.
int64_t usable_part(int64_t free_bytes);

// Whether the budget is so near the weights' size that the tokenizer's must be known before it is divided.
bool is_tight(const Settings& settings, const Program& program);

}  // namespace isotone
