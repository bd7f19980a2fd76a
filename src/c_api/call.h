// The border of the C API: exceptions become statuses, events reach the listener, and results are allocated.
#pragma once

#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/fail.h"
#include "isotone/isotone.h"

namespace isotone::c_api {

class Call {
 public:
  explicit Call(const isotone_listener* listener);
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  // This thread's innermost call, which hears what a model says long after it was loaded. Null if none.
  static Call* current();

  bool is_heard() const { return listener_.hear != nullptr; }
  void tell(isotone_event event, const std::string& data);
  // Tells of a tick first.
  bool cancelled();
  // Ends the call with ISOTONE_CANCELLED if the listener has asked for that.
  void leave_if_cancelled() const;

 private:
  isotone_listener listener_{};
  Call* outer_;
  bool cancelled_ = false;
};

isotone_status guard(const isotone_listener* listener, const std::function<void(Call& call)>& work) noexcept;

template <class Work>
isotone_status guard(const Work& work) noexcept {
  return guard(nullptr, [&](Call&) { work(); });
}

template <class T>
T& need(T* pointer, const char* name) {
  if (pointer == nullptr) fail_usage("{} is NULL", name);
  return *pointer;
}

template <class T>
std::span<const T> need_items(const T* items, size_t count, const char* name) {
  return count == 0 ? std::span<const T>() : std::span(&need(items, name), count);
}

inline std::string need_text(const char* text, const char* name) { return &need(text, name); }

inline std::string_view need_text(const char* text, size_t size, const char* name) {
  return {need_items(text, size, name).data(), size};
}

// A copy for isotone_free(), with one more item that is zero. It is freed unless it is handed over.
template <class T>
class Result {
 public:
  Result(T** place, std::span<const T> items) : place_(place) {
    if (place == nullptr) return;
    copy_.reset(static_cast<T*>(std::calloc(items.size() + 1, sizeof(T))));
    if (!copy_) throw std::bad_alloc();
    if (!items.empty()) std::memcpy(copy_.get(), items.data(), items.size_bytes());
  }

  void hand_over() {
    if (place_ != nullptr) *place_ = copy_.release();
  }

 private:
  T** place_;
  std::unique_ptr<T, decltype(&std::free)> copy_{nullptr, &std::free};
};

template <class T, class Value>
void set_result(T* place, const Value& value) {
  if (place != nullptr) *place = value;
}

template <class T, class Items>
void give(T** place, const Items& items, size_t* count = nullptr) {
  Result<T>(place, items).hand_over();
  set_result(count, items.size());
}

template <class Handle>
void give_handle(Handle** place, std::unique_ptr<Handle> handle) {
  if (place != nullptr) *place = handle.release();
}

}  // namespace isotone::c_api
