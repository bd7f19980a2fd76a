// Signals, which only a program, never the library, should touch.
#pragma once

namespace isotone {

// Makes a write to a closed pipe an error rather than the end of the process.
void ignore_broken_pipes();

// Likewise for a write beyond the limit on a file's size.
void ignore_file_size_signals();

// From now on Ctrl-C only breaks a blocking read, and is remembered for take_interrupt().
void catch_interrupts();

// Whether Ctrl-C was pressed since the last call.
bool take_interrupt();

}  // namespace isotone
