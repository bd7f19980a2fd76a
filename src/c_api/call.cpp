#include "c_api/call.h"

#include <array>
#include <cstdio>
#include <utility>

namespace isotone::c_api {
namespace {

struct Cancelled : std::exception {};

// Of a fixed size, so that reporting a lack of memory needs none.
thread_local std::array<char, 4096> last_error;
thread_local Call* innermost_call = nullptr;

isotone_status report(isotone_status status, const char* message) {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

}  // namespace

Call::Call(const isotone_listener* listener) : outer_(std::exchange(innermost_call, this)) {
  if (listener != nullptr) listener_ = *listener;
}

Call::~Call() { innermost_call = outer_; }

Call* Call::current() { return innermost_call; }

void Call::tell(isotone_event event, const std::string& data) {
  if (is_heard() && listener_.hear(listener_.user, event, data.c_str(), data.size()) != 0) cancelled_ = true;
}

bool Call::cancelled() {
  if (!cancelled_) tell(ISOTONE_EVENT_TICK, {});
  return cancelled_;
}

void Call::leave_if_cancelled() const {
  if (cancelled_) throw Cancelled();
}

isotone_status guard(const isotone_listener* listener, const std::function<void(Call&)>& work) noexcept try {
  Call call(listener);
  work(call);
  return ISOTONE_OK;
} catch (const Cancelled&) {
  return report(ISOTONE_CANCELLED, "the listener cancelled the call");
} catch (const Error& error) {
  if (error.kind() == Error::Kind::usage) return report(ISOTONE_USAGE, error.what());
  return report(error.kind() == Error::Kind::too_long ? ISOTONE_TOO_LONG : ISOTONE_FAILURE, error.what());
} catch (const std::bad_alloc&) {
  return report(ISOTONE_NO_MEMORY, "out of memory");
} catch (const std::exception& error) {
  return report(ISOTONE_FAILURE, error.what());
} catch (...) {
  return report(ISOTONE_FAILURE, "the listener threw an exception");
}

}  // namespace isotone::c_api

const char* isotone_version() { return ISOTONE_VERSION; }
const char* isotone_error() { return isotone::c_api::last_error.data(); }
void isotone_free(void* result) { std::free(result); }
