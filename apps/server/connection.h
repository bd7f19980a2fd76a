// One client's socket: requests in, responses out, one at a time. A read is always pending, so that a
// client's leaving is noticed at once. Used only from the thread that runs the sockets.
#pragma once

// Boost 1.74's Asio uses std::exchange without its header.
#include <utility>
// clang-format off
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
// clang-format on

#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "server/exchange.h"
#include "server/request_reader.h"

namespace isotone::server {

class Connection;
class Service;

using Clock = std::chrono::steady_clock;
using Socket = boost::asio::basic_stream_socket<boost::asio::ip::tcp, boost::asio::io_context::executor_type>;

// What the connections of one server share.
struct Connections {
  Service& service;
  std::chrono::milliseconds idle;
  std::set<std::shared_ptr<Connection>> open;
  size_t most_body_bytes = 0;
  size_t body_bytes = 0;  // of the requests that are being read or answered
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, Connections& all) : socket_(std::move(socket)), all_(all) {}

  void start();
  // Answers with an error, whatever the client goes on to send, and then closes.
  void refuse(const HttpError& error);
  void check_time(Clock::time_point now);
  // Closes once the present request, if there is one, is answered.
  void drain();
  void close();

 private:
  enum class Phase { waiting, head, body, answering, lingering, closed };

  void enter(Phase phase, Clock::duration allowed);
  void read();
  void parse();
  void admit();
  void open_exchange();
  void hold_body(size_t bytes);
  void flush();
  void write();
  void finish();

  Socket socket_;
  Connections& all_;
  Phase phase_ = Phase::waiting;
  Clock::time_point deadline_;
  bool draining_ = false;

  std::array<char, 16384> received_;
  std::string input_;        // not yet parsed
  bool discarding_ = false;  // nothing more will be parsed
  std::optional<RequestReader> reader_;
  size_t body_bytes_ = 0;

  std::shared_ptr<Exchange> exchange_;
  Exchange::Output output_;
  size_t written_ = 0;
  bool writing_ = false;
};

}  // namespace isotone::server
