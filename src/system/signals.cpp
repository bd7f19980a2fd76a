#include "system/signals.h"

#include <atomic>
#include <csignal>

namespace isotone {
namespace {

std::atomic<bool>& interrupted() {
  static constinit std::atomic<bool> flag = false;
  return flag;
}

void handle(int signal, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  sigaction(signal, &action, nullptr);
}

}  // namespace

void ignore_broken_pipes() { handle(SIGPIPE, SIG_IGN); }

void ignore_file_size_signals() { handle(SIGXFSZ, SIG_IGN); }

void catch_interrupts() {
  handle(SIGINT, [](int) { interrupted() = true; });
}

bool take_interrupt() { return interrupted().exchange(false); }

}  // namespace isotone
