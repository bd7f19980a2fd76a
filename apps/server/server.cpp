#include "server/server.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "isotone/plan.h"
#include "server/connection.h"
#include "server/request_limits.h"
#include "server/service.h"
// clang-format off
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
// clang-format on

namespace isotone::server {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

constexpr auto kTick = std::chrono::milliseconds(250);

tcp::endpoint find_address(asio::io_context& io, const std::string& host, int port) {
  error_code error;
  const auto found =
      tcp::resolver(io).resolve(host, std::to_string(port), tcp::resolver::numeric_service, error);
  if (error || found.empty()) {
    throw Error(fmt::format("--host: \"{}\" is not an address or a known name", host), Error::Kind::usage);
  }
  // A name such as localhost has both kinds, and clients try IPv4 if the other fails.
  const auto older = std::find_if(found.begin(), found.end(),
                                  [](auto& entry) { return entry.endpoint().address().is_v4(); });
  return (older == found.end() ? found.begin() : older)->endpoint();
}

// Under a memory budget, requests share what the models leave with threads and sockets. Parsing and
// tokenizing a body takes many times its size.
size_t most_body_bytes() {
  constexpr int64_t kGrowth = 64;
  constexpr int64_t kLeast = 64 << 10;
  const std::optional<int64_t> spare = spare_memory();
  if (!spare) return kMaxBytesOfAllBodies;
  return std::clamp<int64_t>(*spare / 2 / kGrowth, kLeast, kMaxBytesOfAllBodies);
}

}  // namespace

class Server::Listener {
 public:
  explicit Listener(ServerOptions options)
      : options_(std::move(options)), address_(find_address(io_, options_.host, options_.port)) {
    error_code error;
    acceptor_.open(address_.protocol(), error);
    if (!error) acceptor_.set_option(tcp::acceptor::reuse_address(true), error);
    if (!error) acceptor_.bind(address_, error);
    if (!error) acceptor_.listen(tcp::acceptor::max_listen_connections, error);
    if (error) {
      const bool of_port = error == asio::error::address_in_use || error == asio::error::access_denied;
      throw Error(fmt::format("cannot listen on {} port {}: {}; choose another with {}", options_.host,
                              options_.port, error.message(), of_port ? "--port" : "--host"));
    }
    address_ = acceptor_.local_endpoint();
  }

  const tcp::endpoint& address() const { return address_; }

  void run(Models models, const std::function<void()>& on_ready) {
    Service service(options_, std::move(models));
    connections_.emplace(
        Connections{.service = service, .idle = options_.idle, .most_body_bytes = most_body_bytes()});
    if (options_.stop_on_signals) {
      signals_.add(SIGINT);
      signals_.add(SIGTERM);
      await_signal();
    }
    on_ready();
    tick();
    while (!(drain_deadline_ && connections_->open.empty())) io_.run_one();
  }

  void post_stop() {
    asio::post(io_, [this] { stop(); });
  }

 private:
  void accept() {
    accepting_ = true;
    acceptor_.async_accept(io_.get_executor(), [this](error_code error, Socket socket) {
      // Perhaps there are no files left to open, so the next tick tries again.
      accepting_ = false;
      if (error || drain_deadline_) return;
      welcome(std::move(socket));
      accept();
    });
  }

  void welcome(Socket socket) {
    // A refused connection stays open for a moment, so those have a limit too.
    constexpr int kMostRefused = 128;
    const auto others = std::ssize(connections_->open);
    if (others - options_.connections >= kMostRefused) return;
    const auto connection = std::make_shared<Connection>(std::move(socket), *connections_);
    connection->start();
    if (others >= options_.connections) {
      connection->refuse(
          HttpError(503, fmt::format("the server has its limit of {} connections; try again shortly",
                                     options_.connections)));
    }
  }

  void tick() {
    const Clock::time_point now = Clock::now();
    for (const auto& connection : snapshot()) connection->check_time(now);
    if (drain_deadline_ && now > *drain_deadline_) stop();
    if (!drain_deadline_ && !accepting_) accept();
    timer_.expires_after(kTick);
    timer_.async_wait([this](error_code) { tick(); });
  }

  void await_signal() {
    signals_.async_wait([this](error_code, int) {
      stop();
      await_signal();
    });
  }

  void stop() {
    if (drain_deadline_) {
      for (const auto& connection : snapshot()) connection->close();
      return;
    }
    drain_deadline_ = Clock::now() + options_.drain;
    error_code ignored;
    acceptor_.close(ignored);
    for (const auto& connection : snapshot()) connection->drain();
    if (options_.log && !connections_->open.empty()) {
      options_.log(fmt::format("stopping once {} requests are answered; signal again to cancel them",
                               connections_->open.size()));
    }
  }

  // A connection takes itself out of the set when it closes.
  std::vector<std::shared_ptr<Connection>> snapshot() const {
    return {connections_->open.begin(), connections_->open.end()};
  }

  ServerOptions options_;
  asio::io_context io_;
  tcp::endpoint address_;
  tcp::acceptor acceptor_{io_};
  asio::steady_timer timer_{io_};
  asio::signal_set signals_{io_};
  std::optional<Connections> connections_;
  bool accepting_ = false;
  std::optional<Clock::time_point> drain_deadline_;
};

Server::Server(ServerOptions options) : listener_(std::make_unique<Listener>(std::move(options))) {}

Server::~Server() = default;

int Server::port() const { return listener_->address().port(); }

std::string Server::url() const {
  const asio::ip::address address = listener_->address().address();
  return fmt::format("http://{}:{}", address.is_v6() ? "[" + address.to_string() + "]" : address.to_string(),
                     port());
}

bool Server::is_loopback() const { return listener_->address().address().is_loopback(); }

void Server::run(Models models, const std::function<void()>& on_ready) {
  listener_->run(std::move(models), on_ready);
}

void Server::stop() { listener_->post_stop(); }

}  // namespace isotone::server
