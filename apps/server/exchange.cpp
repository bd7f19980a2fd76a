#include "server/exchange.h"

#include <fmt/core.h>

#include <utility>

#include "server/request_limits.h"

namespace isotone::server {
namespace {

constexpr std::string_view kClose = "Connection: close\r\n";

}  // namespace

Exchange::Exchange(HttpRequest head, std::function<void()> wake)
    : request(std::move(head)), wake_(std::move(wake)), keep_alive_(request.keep_alive) {}

void Exchange::respond(const HttpResponse& response) {
  std::string bytes = fmt::format("{}{}Content-Length: {}\r\n\r\n", head_text(response),
                                  keep_alive_ ? "" : kClose, response.body.size());
  if (request.method != "HEAD") bytes += response.body;
  append(std::unique_lock(mutex_), bytes, State::answered);
}

void Exchange::begin_stream(const HttpResponse& head) {
  const std::string bytes = fmt::format("{}{}{}\r\n", head_text(head), keep_alive_ ? "" : kClose,
                                        request.takes_chunks ? "Transfer-Encoding: chunked\r\n" : "");
  append(std::unique_lock(mutex_), bytes, State::streaming);
}

void Exchange::send(std::string_view text) {
  const std::string bytes = frame(text);
  std::unique_lock lock(mutex_);
  taken_.wait(lock, [this] { return unsent_.size() < kMaxUnsentBytes; });
  append(std::move(lock), bytes, State::streaming);
}

void Exchange::end_stream(std::string_view last_text) {
  // An empty chunk ends the body.
  append(std::unique_lock(mutex_), (last_text.empty() ? "" : frame(last_text)) + frame(""), State::answered);
}

Exchange::Output Exchange::take() {
  const std::lock_guard lock(mutex_);
  taken_.notify_all();
  return {.bytes = std::exchange(unsent_, {}), .last = state_ == State::answered};
}

void Exchange::ask_for_body() {
  append(std::unique_lock(mutex_), "HTTP/1.1 100 Continue\r\n\r\n", State::unanswered);
}

void Exchange::show_life() {
  std::unique_lock lock(mutex_);
  if (state_ == State::streaming) append(std::move(lock), frame(": working\n\n"), State::streaming);
}

void Exchange::abandon() {
  const std::lock_guard lock(mutex_);
  abandoned_ = true;
  unsent_.clear();
  taken_.notify_all();
}

std::string Exchange::frame(std::string_view text) const {
  return request.takes_chunks ? fmt::format("{:x}\r\n{}\r\n", text.size(), text) : std::string(text);
}

void Exchange::append(std::unique_lock<std::mutex> lock, std::string_view bytes, State next) {
  if (abandoned_) return;
  const bool already_woken = !unsent_.empty();
  unsent_ += bytes;
  state_ = next;
  lock.unlock();
  if (!already_woken) wake_();
}

}  // namespace isotone::server
