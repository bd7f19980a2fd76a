// Calling the C API from Python: without the GIL, with Ctrl-C heard, and with statuses as exceptions.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <chrono>
#include <exception>
#include <memory>
#include <utility>

#include "isotone/isotone.h"

namespace isotone::python {

namespace nb = nanobind;

// `listener` is None, or has `events`, a mask of those that it wants, and is called with (event, data).
class Bridge {
 public:
  explicit Bridge(nb::handle listener = nb::none())
      : listener_(listener), events_(listener.is_none() ? 0 : nb::cast<unsigned>(listener.attr("events"))) {}

  // `work` takes the C listener, and gives a status.
  template <class Work>
  void run(const Work& work) {
    const isotone_listener listener{hear, this};
    isotone_status status = ISOTONE_OK;
    {
      const nb::gil_scoped_release released;
      status = work(&listener);
    }
    if (error_) std::rethrow_exception(error_);
    if (status == ISOTONE_OK) return;
    const nb::object error = nb::module_::import_("isotone.errors")
                                 .attr("from_status")(static_cast<int>(status), nb::bytes(isotone_error()));
    PyErr_SetObject(error.type().ptr(), error.ptr());
    throw nb::python_error();
  }

 private:
  using Clock = std::chrono::steady_clock;

  static int hear(void* user, isotone_event event, const char* data, size_t size) {
    return static_cast<Bridge*>(user)->cancels(event, data, size) ? 1 : 0;
  }

  bool cancels(isotone_event event, const char* data, size_t size) {
    // Taking the GIL may mean waiting for another thread, so ticks seldom do.
    constexpr std::chrono::milliseconds kBetweenTicks(50);
    if (error_) return true;
    if (event == ISOTONE_EVENT_TICK) {
      if (Clock::now() - ticked_ < kBetweenTicks) return false;
      ticked_ = Clock::now();
    } else if ((events_ >> event & 1) == 0) {
      return false;
    }
    const nb::gil_scoped_acquire held;
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      return !listener_.is_none() &&
             nb::cast<bool>(listener_(static_cast<int>(event), nb::bytes(data, size)));
    } catch (...) {
      error_ = std::current_exception();
      return true;
    }
  }

  nb::handle listener_;
  unsigned events_;
  Clock::time_point ticked_ = Clock::now();
  std::exception_ptr error_;
};

template <class Work>
void call(nb::handle listener, const Work& work) {
  Bridge(listener).run(work);
}

// For a function that takes no listener.
template <class Work>
void call(const Work& work) {
  Bridge().run([&](const isotone_listener*) { return work(); });
}

// Owns what the C API allocated.
template <class T, auto kFree = isotone_free>
class Owned {
 public:
  Owned() = default;
  Owned(Owned&& other) noexcept : pointer_(other.release()) {}
  Owned& operator=(Owned&&) = delete;
  ~Owned() { kFree(pointer_); }

  T** place() { return &pointer_; }
  T* get() const { return pointer_; }
  T* release() { return std::exchange(pointer_, nullptr); }

 private:
  T* pointer_ = nullptr;
};

// Flat, and without a copy.
template <class T>
nb::object to_array(Owned<T> items, size_t count) {
  const nb::capsule owner(items.get(), [](void* data) noexcept { isotone_free(data); });
  return nb::cast(nb::ndarray<nb::numpy, T, nb::ndim<1>>(items.release(), {count}, owner));
}

}  // namespace isotone::python
