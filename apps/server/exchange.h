// One request, and the bytes of its response on their way from any thread to the connection.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>

#include "server/http.h"

namespace isotone::server {

class Exchange {
 public:
  // `wake` is called, on the thread that gave them, when there are new bytes to take().
  Exchange(HttpRequest head, std::function<void()> wake);

  HttpRequest request;  // complete before any other thread sees it

  // For whoever answers: either respond(), or begin_stream(), any send(), and end_stream().
  void respond(const HttpResponse& response);
  void begin_stream(const HttpResponse& head);
  // Waits while the client is too far behind.
  void send(std::string_view text);
  void end_stream(std::string_view last_text);
  bool abandoned() const { return abandoned_; }

  // For the connection.
  struct Output {
    std::string bytes;
    bool last = false;
  };
  Output take();
  void ask_for_body();
  // Adds a comment to a stream, so that nothing between here and the client gives up on it.
  void show_life();
  void abandon();
  void close_afterwards() { keep_alive_ = false; }
  bool keeps_alive() const { return keep_alive_; }

 private:
  enum class State { unanswered, streaming, answered };

  std::string frame(std::string_view text) const;
  void append(std::unique_lock<std::mutex> lock, std::string_view bytes, State next);

  std::function<void()> wake_;
  std::atomic<bool> keep_alive_;
  std::atomic<bool> abandoned_ = false;
  std::mutex mutex_;
  std::condition_variable taken_;
  std::string unsent_;
  State state_ = State::unanswered;
};

}  // namespace isotone::server
