#include "server/connection.h"

#include <fmt/core.h>

#include <boost/asio/post.hpp>

#include "base/lowercase.h"
#include "server/request_limits.h"
#include "server/service.h"

namespace isotone::server {
namespace {

using boost::system::error_code;

constexpr auto kSignOfLife = std::chrono::seconds(15);
// Closing a socket with unread input resets it, and the client might never see the response.
constexpr auto kLinger = std::chrono::seconds(3);
constexpr size_t kMaxPipelinedBytes = 1 << 18;

}  // namespace

void Connection::start() {
  all_.open.insert(shared_from_this());
  error_code ignored;
  socket_.set_option(boost::asio::ip::tcp::no_delay(true), ignored);
  reader_.emplace();
  enter(Phase::waiting, all_.idle);
  read();
}

void Connection::refuse(const HttpError& error) {
  if (!exchange_) open_exchange();
  discarding_ = true;
  exchange_->close_afterwards();
  enter(Phase::answering, kSignOfLife);
  all_.service.refuse(exchange_, error);
}

void Connection::check_time(Clock::time_point now) {
  if (now < deadline_) return;
  if (phase_ == Phase::head || phase_ == Phase::body) {
    refuse(HttpError(408, fmt::format("the request did not arrive within {} seconds",
                                      std::chrono::duration<double>(all_.idle).count())));
  } else if (phase_ == Phase::answering && !writing_) {
    deadline_ = now + kSignOfLife;
    exchange_->show_life();
  } else {
    close();
  }
}

void Connection::drain() {
  draining_ = true;
  if (exchange_) exchange_->close_afterwards();
  if (phase_ == Phase::waiting) close();
}

void Connection::close() {
  if (std::exchange(phase_, Phase::closed) == Phase::closed) return;
  error_code ignored;
  socket_.close(ignored);
  hold_body(0);
  if (exchange_) all_.service.abandon(*exchange_);
  all_.open.erase(shared_from_this());
}

void Connection::enter(Phase phase, Clock::duration allowed) {
  phase_ = phase;
  deadline_ = Clock::now() + allowed;
}

void Connection::read() {
  socket_.async_read_some(boost::asio::buffer(received_),
                          [this, self = shared_from_this()](error_code error, size_t size) {
                            if (error || phase_ == Phase::closed) return close();
                            if (!discarding_) input_.append(received_.data(), size);
                            parse();
                            read();
                          });
}

void Connection::parse() {
  if (phase_ == Phase::answering && input_.size() > kMaxPipelinedBytes) {
    // The client sends again what a closed connection left unanswered.
    discarding_ = true;
    exchange_->close_afterwards();
  }
  if (phase_ == Phase::waiting && !input_.empty()) enter(Phase::head, all_.idle);
  try {
    if (phase_ == Phase::head && reader_->read_head(input_)) admit();
    if (phase_ != Phase::body) return;
    const bool done = reader_->read_body(input_);
    hold_body(reader_->body().size());
    if (body_bytes_ > all_.most_body_bytes) {
      throw HttpError(413, "the request's body has more than the " + std::to_string(all_.most_body_bytes) +
                               " bytes that the server's memory budget allows; raise engine.memoryReserve");
    }
    if (body_bytes_ > 0 && all_.body_bytes > all_.most_body_bytes) {
      throw HttpError(503, "the server holds too many large requests; try again shortly");
    }
    if (!done) return;
    exchange_->request.body = std::move(reader_->body());
    enter(Phase::answering, kSignOfLife);
    all_.service.answer(exchange_);
  } catch (const HttpError& error) {
    refuse(error);
  } catch (const std::exception&) {
    close();
  }
}

void Connection::admit() {
  open_exchange();
  all_.service.admit(exchange_->request);
  phase_ = Phase::body;
  if (!reader_->is_done() && lowercase(exchange_->request.header("expect")) == "100-continue") {
    exchange_->ask_for_body();
  }
}

void Connection::open_exchange() {
  // No other thread may own the connection, or it could be the one to destroy it.
  const auto wake = [executor = socket_.get_executor(), weak = weak_from_this()] {
    boost::asio::post(executor, [weak] {
      if (const auto self = weak.lock()) self->flush();
    });
  };
  exchange_ = std::make_shared<Exchange>(reader_->head(), wake);
  if (draining_) exchange_->close_afterwards();
}

void Connection::hold_body(size_t bytes) { all_.body_bytes += bytes - std::exchange(body_bytes_, bytes); }

void Connection::flush() {
  if (writing_ || !exchange_ || phase_ == Phase::closed) return;
  output_ = exchange_->take();
  written_ = 0;
  if (!output_.bytes.empty()) return write();
  if (output_.last) return finish();
  if (phase_ == Phase::answering) deadline_ = Clock::now() + kSignOfLife;
}

void Connection::write() {
  writing_ = true;
  deadline_ = Clock::now() + all_.idle;
  socket_.async_write_some(boost::asio::buffer(output_.bytes) + written_,
                           [this, self = shared_from_this()](error_code error, size_t size) {
                             if (error || phase_ == Phase::closed) return close();
                             written_ += size;
                             if (written_ < output_.bytes.size()) return write();
                             writing_ = false;
                             flush();
                           });
}

void Connection::finish() {
  const bool keep_alive = std::exchange(exchange_, nullptr)->keeps_alive();
  hold_body(0);
  reader_.emplace();
  if (keep_alive) {
    enter(Phase::waiting, all_.idle);
    parse();
  } else if (discarding_ || !input_.empty()) {
    discarding_ = true;
    error_code ignored;
    socket_.shutdown(Socket::shutdown_send, ignored);
    enter(Phase::lingering, kLinger);
  } else {
    close();
  }
}

}  // namespace isotone::server
